package session

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"realm/internal/registry"
	"realm/sandbox"
	"realm/spec"
)

// configurePackages sets package managers up as the user has them. An engine's
// image has its own set-up.
func (s *Session) configurePackages(config *sandbox.Config) {
	if config.Hosted != nil {
		return
	}
	settings := registry.ReadSettings(s.Outside(&config.Policy), config.Policy.Mounts)
	maps.Copy(config.Files, settings.Files)
	maps.Copy(config.Env, settings.Env)
	// The cache is on another mount than the project, and uv would warn of that at each install.
	config.Env["UV_LINK_MODE"] = "copy"
	if store := s.pnpmStore(); store != "" && config.Policy.OnHostSystem() {
		// Its folder may be spelled through one of the other links.
		at := filepath.Join(spec.Resolve(filepath.Dir(store)), filepath.Base(store))
		config.Links[at], config.HomeFolders = filepath.Join(spec.Home, privateStore), []string{privateStore}
		config.Env["npm_config_store_dir"], config.Env["pnpm_config_store_dir"] = store, store
	}
}

const privateStore = ".pnpm-store"

// pnpmStore returns the path of the user's store, for a project of pnpm's. pnpm
// notes that path in node_modules, and wipes the folder on meeting another. So
// inside, the same path leads to a private store.
func (s *Session) pnpmStore() string {
	if _, err := os.Lstat(filepath.Join(s.Root, "pnpm-lock.yaml")); err != nil {
		return ""
	}
	home := os.Getenv("HOME")
	noted := regexp.MustCompile(`(?m)^\s*"?storeDir"?: "?(/[ !#-~]{1,250})/v\d+\b`).FindSubmatch(GuardOf[*Paths](s).AsCommandsRead("node_modules/.modules.yaml"))
	store := cmp.Or(os.Getenv("PNPM_HOME"), cmp.Or(os.Getenv("XDG_DATA_HOME"), home+"/.local/share")+"/pnpm") + "/store"
	// A command may have written that, and must not get a link of any name into the root.
	if noted != nil && slices.Contains([]string{"store", ".pnpm-store"}, filepath.Base(string(noted[1]))) {
		store = string(noted[1])
	}
	if store = filepath.Clean(store); !filepath.IsAbs(store) || !linkable(store) || spec.Within(store, s.Origin) {
		return ""
	}
	return store
}
