package proc

import (
	"testing"

	"golang.org/x/sys/unix"
)

func TestPipesAreWideOnlyWhileMessagesAreLarge(t *testing.T) {
	t.Parallel()
	w := start(t, actor("repeat"))
	are := func(want int) func() bool {
		return func() bool {
			var in, out int
			_ = control(w.stdin.file, func(fd uintptr) { in, _ = unix.FcntlInt(fd, unix.F_GETPIPE_SZ, 0) })
			_ = control(w.stdout.file, func(fd uintptr) { out, _ = unix.FcntlInt(fd, unix.F_GETPIPE_SZ, 0) })
			return in == want && out == want
		}
	}
	if w.echoes(t, note); are(widePipe)() {
		t.Error("a small message widened the pipes")
	}
	eventually(t, "the pipes grew", func() bool { w.echoes(t, large); return are(widePipe)() })
	eventually(t, "the pipes shrank", are(narrowPipe))
}
