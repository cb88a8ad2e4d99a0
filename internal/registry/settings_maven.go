package registry

import (
	"encoding/xml"
	"net/url"
	"slices"

	"realm/spec"
)

const (
	mavenSettingsFile = "/etc/maven/settings.xml"
	hostRepository    = "realm-host"
)

// mavenSettings has no place for a server's password, nor for a profile's properties.
type mavenSettings struct {
	XMLName  xml.Name       `xml:"settings"`
	Mirrors  []mavenMirror  `xml:"mirrors>mirror"`
	Profiles []mavenProfile `xml:"profiles>profile"`
	Active   []string       `xml:"activeProfiles>activeProfile"`
}

type mavenMirror struct {
	ID      string `xml:"id"`
	Of      string `xml:"mirrorOf"`
	URL     string `xml:"url"`
	Blocked bool   `xml:"blocked,omitempty"`
}

type mavenProfile struct {
	ID           string            `xml:"id"`
	ByDefault    bool              `xml:"activation>activeByDefault,omitempty"`
	Repositories []mavenRepository `xml:"repositories>repository"`
	ForPlugins   []mavenRepository `xml:"pluginRepositories>pluginRepository"`
}

type mavenRepository struct {
	ID        string `xml:"id"`
	URL       string `xml:"url"`
	Checksums string `xml:"releases>checksumPolicy,omitempty"`
}

// maven copies mirrors and repositories. If the user's local repository is
// mounted, Maven copies from it as from a remote one: it could not write there.
func (c Settings) maven(home string, mounts []spec.Mount) {
	var s mavenSettings
	_ = xml.Unmarshal([]byte(c.read(home+"/settings.xml")), &s)
	for _, p := range s.Profiles {
		for _, list := range [][]mavenRepository{p.Repositories, p.ForPlugins} {
			for i := range list {
				list[i].URL = harmless(list[i].URL)
			}
		}
	}
	if at := slices.IndexFunc(mounts, func(m spec.Mount) bool { return m.Source == spec.Resolve(home+"/repository") }); at >= 0 {
		host := []mavenRepository{{ID: hostRepository, URL: (&url.URL{Scheme: "file", Path: mounts[at].Inside()}).String(), Checksums: "ignore"}}
		// The last profile's repositories are asked first.
		s.Profiles, s.Active = append(s.Profiles, mavenProfile{ID: hostRepository, Repositories: host, ForPlugins: host}), append(s.Active, hostRepository)
		c.Env["MAVEN_OPTS"] = "-Daether.offline.protocols=file"
	}
	if len(s.Mirrors)+len(s.Profiles) == 0 {
		return
	}
	// This file takes the place of the system's, which blocks plain HTTP.
	var system mavenSettings
	_ = xml.Unmarshal([]byte(c.read(mavenSettingsFile)), &system)
	s.XMLName, s.Mirrors = xml.Name{}, append(s.Mirrors, system.Mirrors...)
	for i, m := range s.Mirrors {
		s.Mirrors[i].URL, s.Mirrors[i].Of = harmless(m.URL), "!"+hostRepository+","+m.Of
	}
	text, _ := xml.MarshalIndent(s, "", "  ")
	// Only a distribution's Maven reads that path unasked.
	c.Files[mavenSettingsFile], c.Env["MAVEN_ARGS"] = string(text), "-gs "+mavenSettingsFile
}
