package fork

import (
	"fmt"
	"time"

	"golang.org/x/sys/unix"
)

// report returns what ends the reporting.
func (c *copier) report(progress func(string)) (stop func()) {
	ticks, done, stopped := time.NewTicker(time.Second), make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for {
			select {
			case <-done:
				return
			case <-ticks.C:
			}
			if total := c.total.Load(); total == 0 {
				progress("listing the files to copy")
			} else {
				progress(fmt.Sprintf("copying: %d of %d files, %d MiB so far", min(c.files.Load(), total), total, c.copied()>>20))
			}
		}
	}()
	return func() {
		ticks.Stop()
		close(done)
		<-stopped
	}
}

// tracking counts the size bytes that fill writes to target, also while it does.
func (c *copier) tracking(target int, size int64, fill func() error) error {
	if size > smallBytes {
		c.mu.Lock()
		c.growing[target] = true
		c.mu.Unlock()
	}
	err := fill()
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.growing, target)
	c.bytes.Add(size)
	return err
}

func (c *copier) copied() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	bytes := c.bytes.Load()
	for target := range c.growing {
		var st unix.Stat_t
		if unix.Fstat(target, &st) == nil {
			bytes += st.Size
		}
	}
	return bytes
}
