package proc

import (
	"os"
	"strconv"
	"strings"
)

func programOf(pid int) string {
	name, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/comm") // A process that has ended runs nothing.
	return strings.TrimSpace(string(name))
}
