// Bench measures preheat against its targets, beside a direct connection and the floor that nothing
// in between could go below. The three take turns within one run, so a noisy machine slows them alike.
// It prints the tables of docs/performance.md.
//
//	go run ./bench [-only first-call,small-call] [-json]
//
// To add a row, write a function that calls [lab.report], and list it in tables.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"
)

// A table is one section of the results.
type table struct {
	title  string
	suites []suite
}

// A suite measures one row, or a few that come from the same sessions. It gets a lab with an empty home folder.
type suite struct {
	name    string
	measure func(*lab)
}

var tables = []table{
	{"What a user waits for, and what the machine holds", []suite{
		{"first-call", firstCallRow},
		{"footprint", footprintRows},
		{"one-used", oneUsedRow},
		{"no-registry", noRegistryRow},
		{"http-spare", httpSpareRow},
		{"http-processes", httpProcessesRow},
		{"http-memory", httpMemoryRow},
		{"shim-memory", shimMemoryRow},
		{"dense-json", denseJSONRow},
	}},
	{"At or near the floor", []suite{
		{"listing", listingRows},
		{"slow-server", slowServerRows},
		{"small-call", smallCallRow},
		{"large-call", largeCallRows},
		{"pipelined", pipelinedRow},
		{"http-calls", httpCallRows},
		{"failure", failureRow},
		{"idle", idleRow},
	}},
	{"At ten times the usual size", []suite{
		{"many-servers", manyServersRows},
		{"huge-result", hugeResultRow},
	}},
	{"Commands", []suite{
		{"commands", commandRows},
	}},
}

type options struct {
	only   string
	json   bool
	effort float64
	binary string
}

func main() {
	var o options
	flag.StringVar(&o.only, "only", "", "run only these `suites`, separated by commas: "+strings.Join(suiteNames(), ", "))
	flag.BoolVar(&o.json, "json", false, "print the rows as JSON")
	flag.Float64Var(&o.effort, "effort", 1, "multiply the number of rounds by this `factor`")
	flag.StringVar(&o.binary, "binary", "", "measure this preheat `executable` instead of building one")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, o, os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func suiteNames() (names []string) {
	for _, t := range tables {
		for _, s := range t.suites {
			names = append(names, s.name)
		}
	}
	return names
}

// chosen returns the names of the suites to run.
func (o options) chosen() ([]string, error) {
	if o.only == "" {
		return suiteNames(), nil
	}
	names := strings.Split(o.only, ",")
	for _, name := range names {
		if !slices.Contains(suiteNames(), name) {
			return nil, fmt.Errorf("there is no suite %q; choose from %s", name, strings.Join(suiteNames(), ", "))
		}
	}
	return names, nil
}

// results are what -json prints.
type results struct {
	Machine string            `json:"machine"`
	Rows    []row             `json:"rows"`
	Skipped map[string]string `json:"skipped,omitempty"` // why, by suite
}

// run fails if a suite could not be measured. A missed target is a result, not a failure.
func run(ctx context.Context, o options, stdout io.Writer) (err error) {
	chosen, err := o.chosen()
	if err != nil {
		return err
	}
	bench, err := newWorkbench(ctx, o)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, bench.close()) }()

	all := results{Machine: machine(ctx), Skipped: map[string]string{}}
	page := stdout
	if o.json {
		page = io.Discard
	}
	fmt.Fprintf(page, "Medians of one run on %s.\n", all.Machine)
	for _, t := range tables {
		suites := slices.DeleteFunc(slices.Clone(t.suites), func(s suite) bool { return !slices.Contains(chosen, s.name) })
		if len(suites) > 0 && ctx.Err() == nil {
			printHead(page, t.title)
		}
		for _, s := range suites {
			err = errors.Join(err, all.add(bench, s, page))
		}
	}
	printTally(page, all.Rows)
	if o.json {
		encoder := json.NewEncoder(stdout)
		encoder.SetIndent("", "  ")
		err = errors.Join(err, encoder.Encode(all))
	}
	return errors.Join(err, ctx.Err())
}

// add runs a suite, and prints each row as it comes.
func (all *results) add(bench *workbench, s suite, page io.Writer) error {
	if bench.ctx.Err() != nil {
		return nil
	}
	err := bench.inLab(s, func(r row) {
		r.Suite = s.name
		all.Rows = append(all.Rows, r)
		r.print(page)
	})
	if why, skipped := errors.AsType[skipError](err); skipped {
		all.Skipped[s.name] = string(why)
		printGap(page, s.name, "skipped: "+string(why))
		return nil
	}
	if err != nil {
		printGap(page, s.name, "failed")
		return fmt.Errorf("%s: %w", s.name, err)
	}
	return nil
}

func machine(ctx context.Context) string {
	about := fmt.Sprintf("%s/%s with %d cores", runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	if model := procField("/proc/cpuinfo", "model name"); model != "" {
		about += " of " + model
	}
	about += ", " + runtime.Version()
	for _, program := range []string{"node", "npm"} {
		version, err := exec.CommandContext(ctx, program, "--version").Output()
		if err == nil {
			about += ", " + program + " " + strings.TrimPrefix(strings.TrimSpace(string(version)), "v")
		}
	}
	return about
}
