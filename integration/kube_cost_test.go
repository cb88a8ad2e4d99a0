//go:build long && !unprivileged

package integration

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"realm/integration/internal/rig"
)

// podUsage is what the kubelet has counted for a pod's cgroup, as `kubectl top` shows it.
type podUsage struct {
	PodRef struct{ Name string }
	CPU    struct {
		Time                 time.Time
		UsageCoreNanoSeconds float64
	}
	Memory struct{ WorkingSetBytes float64 }
}

// usage returns figures that were taken after the call, by the pod's name.
func (f *fleet) usage() map[string]podUsage {
	since, byName := time.Now(), map[string]podUsage{}
	f.Await("the kubelet has new figures", func() bool {
		var summary struct{ Pods []podUsage }
		f.Kubectl("get", "--raw", "/api/v1/nodes/node/proxy/stats/summary").OK().JSON(&summary)
		fresh := len(summary.Pods) > len(f.models)
		for _, pod := range summary.Pods {
			byName[pod.PodRef.Name], fresh = pod, fresh && pod.CPU.Time.After(since)
		}
		return fresh
	})
	return byName
}

// BenchmarkKubernetesSession measures pods of the shipped Job that have started and now wait.
func BenchmarkKubernetesSession(b *testing.B) {
	waits := []string{"echo one > first.txt", "sleep 119"}
	f := newFleet(rig.New(b, 0), nil, nil, nil, waits, waits, waits)
	f.startJob("parallelism: 4", "parallelism: 6")
	var pods []string
	for i := range f.models {
		pods = append(pods, f.pod(i))
		f.AwaitReady(pods[i])
	}
	f.Await("each agent is in its command", func() bool { return f.Node(`pgrep -cfx 'sleep 119'`).Text() == "3" })
	before := f.usage()
	time.Sleep(30 * time.Second)
	after := f.usage()

	fmt.Println("\n| Pod | Working set, MiB | CPU to start, s | CPU while waiting, millicores |\n|---|---|---|---|")
	for i, pod := range append(pods, "realm-results") {
		kind := []string{"A session", "A session with Claude Code", "Only `sleep`"}[i/3]
		first, last := before[pod].CPU, after[pod].CPU
		fmt.Printf("| %s | %.0f | %.2f | %.1f |\n", kind, after[pod].Memory.WorkingSetBytes/(1<<20), first.UsageCoreNanoSeconds/1e9,
			1000*(last.UsageCoreNanoSeconds-first.UsageCoreNanoSeconds)/float64(last.Time.Sub(first.Time)))
	}
	mean := func(script string, over int) (sum float64) {
		for field := range strings.FieldsSeq(f.Node(script).OK().Stdout) {
			n, _ := strconv.ParseFloat(field, 64)
			sum += n
		}
		return sum / float64(over)
	}
	fmt.Printf("\nFor each pod, containerd's shim has %.0f MiB (PSS), and Realm %.1f inotify instances.\n",
		mean(`for pid in $(pgrep containerd-shim); do grep ^Pss: /proc/$pid/smaps_rollup; done`, len(pods)+1)/1024,
		mean(`for pid in $(pgrep -f '^[^ ]*realm-shim serve'); do ls -l /proc/$pid/fd; done | grep -c inotify`, len(pods)))
}
