package proc

import (
	"os"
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
	w.echoes(t, note)
	if are(widePipe)() {
		t.Error("a small message widened the pipes")
	}
	eventually(t, "the pipes grew", func() bool { w.echoes(t, large); return are(widePipe)() })
	eventually(t, "the pipes shrank", are(narrowPipe))
}

func TestGuardianFindsAGroupThatItWasNeverToldOf(t *testing.T) {
	t.Parallel()
	ours, theirs, err := stdio()
	if err != nil {
		t.Fatal(err)
	}
	defer closeAll(append(ours, theirs...)...)
	var lost tree
	if err := lost.guard(guardianScript, theirs[1]); err != nil {
		t.Fatal(err)
	}
	defer lost.dismiss()
	lost.pid, err = forkExec(script("sleep 60; :").Command, "/", os.Environ(), theirs...)
	if err != nil {
		t.Fatal(err)
	}
	closeAll(lost.guardianInput)
	if exit := lost.wait(); exit.Status != 128+int(unix.SIGTERM) {
		t.Errorf("the server %v", exit)
	}
	awaitEnd(t, readProcessTable().groups[lost.pid]...)
}

func TestServersTakeNoThreadEach(t *testing.T) {
	threads := func() int { return len(namesIn("/proc/self/task")) }
	before := threads()
	const servers = 60
	for range servers {
		start(t, script("exec cat")).echoes(t, note)
	}
	if more := threads() - before; more >= servers/2 {
		t.Errorf("%d servers took %d more threads", servers, more)
	}
}
