// Package personal picks the variables that say how a user likes to be shown
// things: time zone, language and colours. None of them names a secret or a program.
package personal

import (
	"encoding/hex"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// maxBytes is above the longest LS_COLORS in use, and any terminal's description.
const maxBytes = 64 << 10

var names = []string{
	"TZ", "COLORTERM", "NO_COLOR", "FORCE_COLOR", "CLICOLOR", "CLICOLOR_FORCE", "COLORFGBG", "LS_COLORS", "GREP_COLORS", "GCC_COLORS",
	"TERM_PROGRAM", "TERM_PROGRAM_VERSION", "VTE_VERSION",
}

// Not LC_*: ssh passes those on, so people send other things in them.
var locale = []string{
	"LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE", "LC_COLLATE", "LC_MESSAGES", "LC_MONETARY", "LC_NUMERIC", "LC_TIME",
	"LC_ADDRESS", "LC_IDENTIFICATION", "LC_MEASUREMENT", "LC_NAME", "LC_PAPER", "LC_TELEPHONE",
}

// IsLocale reports whether a variable chooses a locale.
func IsLocale(name string) bool { return slices.Contains(locale, name) }

// Settings returns this process's. With a terminal's name, they also hold its
// description if that is the user's own, in the form that ncurses reads from TERMINFO.
func Settings(terminal string) map[string]string {
	all := map[string]string{}
	for _, name := range slices.Concat(names, locale) {
		all[name] = os.Getenv(name)
	}
	if terminal != "" && !strings.Contains(terminal, "/") {
		all["TERMINFO"] = description(terminal)
	}
	return Only(all)
}

func description(terminal string) string {
	for _, dir := range append([]string{os.Getenv("TERMINFO"), os.Getenv("HOME") + "/.terminfo"}, filepath.SplitList(os.Getenv("TERMINFO_DIRS"))...) {
		entry, _ := os.ReadFile(filepath.Join(dir, terminal[:1], terminal))
		// The magic numbers of the two compiled formats.
		if text := string(entry); filepath.IsAbs(dir) && (strings.HasPrefix(text, "\x1a\x01") || strings.HasPrefix(text, "\x1e\x02")) {
			return "hex:" + hex.EncodeToString(entry)
		}
	}
	return ""
}

// Only returns those of a caller's variables that are settings.
func Only(env map[string]string) map[string]string {
	settings := map[string]string{}
	for name, value := range env {
		known := slices.Contains(names, name) || IsLocale(name) || name == "TERMINFO" && strings.HasPrefix(value, "hex:")
		if known && value != "" && len(value) <= maxBytes && !strings.ContainsRune(value, 0) {
			settings[name] = strings.ToValidUTF8(value, "")
		}
	}
	return settings
}
