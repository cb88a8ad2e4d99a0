package limits

import (
	"math"
	"net"
	"os"
	"path/filepath"
	"testing"
)

func folderOf(t *testing.T, files map[string]string) string {
	root := t.TempDir()
	for name, content := range files {
		path := filepath.Join(root, name)
		if os.MkdirAll(filepath.Dir(path), 0o755) != nil || os.WriteFile(path, []byte(content+"\n"), 0o644) != nil {
			t.Fatal("cannot write", path)
		}
	}
	return root
}

func TestWhichCgroupsHandControllersDown(t *testing.T) {
	for name, c := range map[string]struct {
		files map[string]string
		can   bool
	}{
		"the host's root":           {map[string]string{"cgroup.procs": "1", "a/cgroup.type": "domain"}, true},
		"a container's empty top":   {map[string]string{"cgroup.type": "domain", "cgroup.procs": ""}, true},
		"a container's busy top":    {map[string]string{"cgroup.type": "domain", "cgroup.procs": "1"}, false},
		"a threaded one on the way": {map[string]string{"a/cgroup.type": "domain threaded"}, false},
	} {
		root := folderOf(t, c.files)
		if err := handsDown(root, root+"/a/realm"); (err == nil) != c.can {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestCPUCeiling(t *testing.T) {
	root := folderOf(t, map[string]string{
		"cpu.cfs_quota_us": "-1", "cpu.cfs_period_us": "100000",
		"a/cpu.cfs_quota_us": "25000", "a/cpu.cfs_period_us": "50000",
		"a/b/cpu.cfs_quota_us": "-1", "a/b/cpu.cfs_period_us": "100000",
	})
	if free, capped := cpuCeiling(root+"/realm"), cpuCeiling(root+"/a/b/realm"); !math.IsInf(free, 1) || capped != 0.5 {
		t.Errorf("got %v and %v", free, capped)
	}
}

func TestBusAnswers(t *testing.T) {
	dir := t.TempDir()
	bus, err := net.Listen("unix", dir+"/a bus")
	if err != nil {
		t.Fatal(err)
	}
	defer bus.Close()
	dead := "unix:path=" + dir + "/dead"
	if err := busAnswers(dead + ";unix:path=" + dir + "/a%20bus,guid=1"); err != nil || busAnswers(dead) == nil {
		t.Errorf("the live bus: %v; the dead one: %v", err, busAnswers(dead))
	}
}
