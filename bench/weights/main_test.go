package main

import (
	"bytes"
	"encoding/json"
	"testing"

	"github.com/preheat-mcp/preheat/internal/inspect/profile"
)

func TestEachWeightDoesItsShareOfTheWork(t *testing.T) {
	var stdout bytes.Buffer
	if err := run([]string{"--sessions", "2", "--calls", "4", "--json"}, &stdout); err != nil {
		t.Fatal(err)
	}
	var report profile.Report
	if err := json.Unmarshal(stdout.Bytes(), &report); err != nil || len(report.Servers) != 3 {
		t.Fatalf("%v in %s", err, &stdout)
	}
	for _, s := range report.Servers {
		indexed := map[string]string{"light": "0", "medium": "202", "heavy": "2002"}[s.Name]
		if got := string(s.ServerInfo.Get("indexed")); got != indexed || s.Connect.N != 2 || s.Call.N != 8 || s.ToolsMeasured != 2 {
			t.Errorf("%s indexed %s files, with %d starts and %d calls of %d tools; want %s, 2, 8 and 2", s.Name, got, s.Connect.N, s.Call.N, s.ToolsMeasured, indexed)
		}
	}
}
