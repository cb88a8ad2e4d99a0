package limits

import (
	"os"
	"path/filepath"
	"testing"
)

func TestOuterLimitsAreReadFromEitherVersion(t *testing.T) {
	type files = map[string]string
	for name, c := range map[string]struct {
		unified bool
		files   files
		want    outer
	}{
		"a pod, v2":      {true, files{"memory.max": "1048576", "cpu.max": "50000 100000"}, outer{1 << 20, 0.5}},
		"no limits, v2":  {true, files{"memory.max": "max", "cpu.max": "max 100000"}, outer{}},
		"a host's, v2":   {true, nil, outer{}},
		"a pod, v1":      {false, files{"memory/memory.limit_in_bytes": "1048576", "cpu/cpu.cfs_quota_us": "200000", "cpu/cpu.cfs_period_us": "100000"}, outer{1 << 20, 2}},
		"the host's, v1": {false, files{"memory/memory.limit_in_bytes": "9223372036854771712", "cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, outer{}},
	} {
		top := t.TempDir()
		for file, text := range c.files {
			path := filepath.Join(top, file)
			if os.MkdirAll(filepath.Dir(path), 0o700) != nil || os.WriteFile(path, []byte(text+"\n"), 0o600) != nil {
				t.Fatal("cannot write", path)
			}
		}
		if got := readOuter(top, c.unified); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}
