// Bench measures preheat against its targets, beside a direct connection and the floor that any
// Go program has. The three take turns within one run, so a noisy machine slows them alike.
//
//	go run ./bench [-only launch,calls] [-json]
//
// To add a row, write a function that calls [lab.report], and list it in suites.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"
)

// A suite measures rows that belong together. It gets a lab with an empty state folder.
type suite struct {
	name    string
	measure func(*lab)
}

var suites = []suite{
	{"launch", launchRows},
	{"first", firstCallRows},
	{"calls", callRows},
	{"large", largeResultRows},
	{"faults", faultRows},
	{"memory", memoryRows},
	{"profiler", profilerRows},
	{"gate", gateRows},
	{"gateway", gatewayRows},
	{"gateway-memory", gatewayMemoryRows},
	{"modes", startModeRows},
	{"real", realServerRows},
	{"http", httpRows},
	{"library", libraryRows},
	{"commands", commandRows},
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
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func suiteNames() (names []string) {
	for _, s := range suites {
		names = append(names, s.name)
	}
	return names
}

// results are what -json prints.
type results struct {
	Machine string            `json:"machine"`
	Rows    []row             `json:"rows"`
	Skipped map[string]string `json:"skipped,omitempty"` // why, by suite
}

// run fails if a suite could not be measured. A missed target is a result, not a failure.
func run(ctx context.Context, o options, stdout io.Writer) (err error) {
	chosen := suiteNames()
	if o.only != "" {
		chosen = strings.Split(o.only, ",")
	}
	for _, name := range chosen {
		if !slices.Contains(suiteNames(), name) {
			return fmt.Errorf("there is no suite %q; choose from %s", name, strings.Join(suiteNames(), ", "))
		}
	}
	dir, err := os.MkdirTemp("", "bench-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	programs, err := build(ctx, dir, o.binary)
	if err != nil {
		return err
	}

	all, table := results{Machine: machine(), Skipped: map[string]string{}}, stdout
	if o.json {
		table = io.Discard
	}
	printHead(table, all.Machine)
	for _, s := range suites {
		if !slices.Contains(chosen, s.name) || ctx.Err() != nil {
			continue
		}
		fmt.Fprintf(table, "\n%s\n", s.name)
		failure := inLab(ctx, programs, dir, o.effort, s, func(r row) {
			r.Suite = s.name
			all.Rows = append(all.Rows, r)
			r.print(table)
		})
		if why, skipped := errors.AsType[skipError](failure); skipped {
			all.Skipped[s.name] = string(why)
			fmt.Fprintf(table, "  skipped: %s\n", why)
		} else if failure != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", s.name, failure))
			fmt.Fprintln(table, "  failed")
		}
	}
	printTally(table, all.Rows)
	if o.json {
		encoder := json.NewEncoder(stdout)
		encoder.SetIndent("", "  ")
		err = errors.Join(err, encoder.Encode(all))
	}
	return errors.Join(err, ctx.Err())
}

func machine() string {
	about := fmt.Sprintf("%s/%s, %s, %d cores", runtime.GOOS, runtime.GOARCH, runtime.Version(), runtime.NumCPU())
	if model := procField("/proc/cpuinfo", "model name"); model != "" {
		about += " of " + model
	}
	return about
}
