package state

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"time"
)

func TestAllowanceKeepsTheNewestThatFit(t *testing.T) {
	for name, c := range map[string]struct {
		allowed allowance
		sizes   []int // newest first
		kept    []int
	}{
		"by number":             {allowance{"catalog", day, 2, 1000}, []int{10, 11, 12}, []int{10, 11}},
		"by size":               {allowance{"catalog", day, 1000, 25}, []int{10, 11, 12}, []int{10, 11}},
		"by age":                {allowance{"catalog", 90 * time.Second, 1000, 1000}, []int{10, 11, 12}, []int{10, 11}},
		"a huge file goes only": {allowance{"catalog", day, 1000, 25}, []int{500, 11, 12}, []int{11, 12}},
	} {
		dir := Dir(t.TempDir())
		for age, size := range c.sizes {
			file := fmt.Sprintf("%016x", age)
			err := dir.Write("catalog", file, make([]byte, size))
			if err != nil {
				t.Fatal(err)
			}
			then := time.Now().Add(-time.Duration(age) * time.Minute)
			err = os.Chtimes(dir.Path("catalog", file), then, then)
			if err != nil {
				t.Fatal(err)
			}
		}
		dir.enforce(c.allowed)
		var kept []int
		for _, file := range dir.OwnFiles("catalog") {
			kept = append(kept, int(file.Size()))
		}
		if !slices.Equal(kept, c.kept) {
			t.Errorf("%s: the files of sizes %v stay, want %v", name, kept, c.kept)
		}
	}
}
