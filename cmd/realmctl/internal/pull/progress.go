package pull

import (
	"fmt"
	"io"
	"sync"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"realm/cmd/realmctl/internal/text"
)

// Progress tells the user how far a pull is: on a terminal in one line that it
// redraws, and elsewhere in a line every few seconds.
type Progress struct {
	Out      io.Writer
	Terminal bool

	mu sync.Mutex
	// phase is empty between phases.
	phase       string
	done, total int64
	shown       time.Time
}

func (p *Progress) say(line string) { fmt.Fprintln(p.Out, text.Plain(line)) }

func (p *Progress) begin(verb string, layers []v1.Descriptor) {
	if p.end(); len(layers) == 0 {
		return
	}
	p.phase, p.done, p.total = fmt.Sprintf("%s %d layers", verb, len(layers)), 0, 0
	if len(layers) == 1 {
		p.phase = verb + " 1 layer"
	}
	for _, layer := range layers {
		p.total += layer.Size
	}
	if p.shown = time.Now(); p.Terminal {
		p.show()
	}
}

// Write counts the bytes as done. Downloads call it side by side.
func (p *Progress) Write(data []byte) (int, error) {
	p.add(int64(len(data)))
	return len(data), nil
}

func (p *Progress) add(bytes int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.done += bytes
	if since := time.Since(p.shown); since > 2*time.Second || p.Terminal && since > 100*time.Millisecond {
		p.show()
	}
}

func (p *Progress) show() {
	p.shown = time.Now()
	line := fmt.Sprintf("%s: %s of %s (%d%%)", p.phase, text.Bytes(p.done), text.Bytes(p.total), min(100, p.done*100/max(p.total, 1)))
	if p.Terminal {
		fmt.Fprint(p.Out, "\r", line, "\x1b[K")
	} else {
		fmt.Fprintln(p.Out, line)
	}
}

func (p *Progress) end() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.phase == "" {
		return
	}
	if p.show(); p.Terminal {
		fmt.Fprintln(p.Out)
	}
	p.phase = ""
}
