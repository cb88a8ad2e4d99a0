package registry

import (
	"archive/zip"
	"cmp"
	"context"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"realm/internal/outside"
)

// Cargo and Maven have no stable command that prints their settings without
// fetching a plugin, so their files are read.

// decodeFile passes over a file that is missing, or that a command could have written.
func decodeFile(user outside.Runner, path string, decode func([]byte, any) error, into any) error {
	if !user.Trusts(path) {
		return nil
	}
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil || decode(data, into) != nil {
		// The decoder's error could quote a token.
		return fmt.Errorf("%s cannot be read", path)
	}
	return nil
}

func askCargo(_ context.Context, user outside.Runner, _ string) (answer, error) {
	home := cmp.Or(user.Getenv("CARGO_HOME"), user.Getenv("HOME")+"/.cargo")
	var config struct {
		Registries map[string]struct{ Index string }
		Source     map[string]struct{ Registry string }
	}
	err := errors.Join(decodeFile(user, home+"/config.toml", toml.Unmarshal, &config), decodeFile(user, home+"/config", toml.Unmarshal, &config))
	a := answer{env: map[string]string{}}
	for _, name := range slices.Sorted(maps.Keys(config.Registries)) {
		index, sparse := strings.CutPrefix(config.Registries[name].Index, "sparse+")
		if u, _ := parseURL(index); u != nil && !strings.ContainsAny(name, "=\x00") {
			a.registries = append(a.registries, index)
			a.env["CARGO_REGISTRIES_"+strings.ToUpper(strings.ReplaceAll(name, "-", "_"))+"_INDEX"] = map[bool]string{true: "sparse+"}[sparse] + withoutPasswords(index, " ")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(config.Source)) {
		a.registries = append(a.registries, config.Source[name].Registry)
	}
	// Each index that Cargo has used leaves a folder HOST-HASH, which says where
	// its files are. The default one is named nowhere else. One kept in git is
	// left out: a code forge is more than a registry.
	used, _ := filepath.Glob(home + "/registry/index/*-*/config.json")
	for _, path := range used {
		var index struct{ DL string }
		dir := filepath.Dir(path)
		if _, gitErr := os.Stat(dir + "/.git"); gitErr != nil && decodeFile(user, path, json.Unmarshal, &index) == nil && index.DL != "" {
			host := filepath.Base(dir[:strings.LastIndexByte(dir, '-')])
			if a.downloads = append(a.downloads, index.DL); !slices.ContainsFunc(a.registries, func(r string) bool { return strings.Contains(r, host) }) {
				a.downloads = append(a.downloads, "https://"+host)
			}
		}
	}
	if err == nil && len(a.registries)+len(a.downloads) == 0 {
		err = errors.New("it names its default one only once it has fetched a crate outside the sandbox")
	}
	return a, err
}

// mavenFile is what a settings file or a POM says of repositories.
type mavenFile struct {
	Mirrors []struct {
		URL     string `xml:"url"`
		Blocked bool   `xml:"blocked"`
	} `xml:"mirrors>mirror"`
	Repositories []string `xml:"repositories>repository>url"`
	InProfiles   []string `xml:"profiles>profile>repositories>repository>url"`
}

func askMaven(ctx context.Context, user outside.Runner, program string) (a answer, err error) {
	version, err := run(ctx, user, program, "--batch-mode --version")
	_, rest, found := strings.Cut(version, "Maven home: ")
	if !found {
		return a, errors.Join(err, errors.New("it did not say where it is installed"))
	}
	home, _, _ := strings.Cut(rest, "\n")
	// Decoding appends to the lists.
	var all mavenFile
	err = errors.Join(decodeFile(user, user.Getenv("HOME")+"/.m2/settings.xml", xml.Unmarshal, &all), decodeFile(user, home+"/conf/settings.xml", xml.Unmarshal, &all))
	// The default is in the POM that every other one inherits from.
	jars, _ := filepath.Glob(home + "/lib/maven-model-builder*.jar")
	for _, path := range slices.DeleteFunc(jars, func(path string) bool { return !user.Trusts(path) }) {
		if jar, err := zip.OpenReader(path); err == nil {
			pom, _ := fs.ReadFile(jar, "org/apache/maven/model/pom-4.0.0.xml")
			_ = errors.Join(xml.Unmarshal(pom, &all), jar.Close())
		}
	}
	a.registries = slices.Concat(all.Repositories, all.InProfiles)
	for _, m := range all.Mirrors {
		if !m.Blocked {
			a.registries = append(a.registries, m.URL)
		}
	}
	return a, err
}
