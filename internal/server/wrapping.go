package server

import (
	"io"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// A Wrapping is what `preheat install` notes in an entry, so that `preheat set` can tell what applies to it.
type Wrapping struct {
	Client string   // the ID of the client whose config holds the entry, if that is known
	Chosen []string // the flags that install chose by itself, as opposed to those that the user gave
}

// Bind adds the flags that carry a wrapping.
func (w *Wrapping) Bind(flags *pflag.FlagSet) {
	flags.StringVar(&w.Client, "client", "", "say that this entry belongs to the client with this `name`, for preheat set --client")
	flags.StringSliceVar(&w.Chosen, "chosen", nil, "mark these `flags` as chosen by install, so that preheat set can override them")
}

// Args returns the flags that set this wrapping.
func (w Wrapping) Args() []string {
	var args []string
	if w.Client != "" {
		args = append(args, "--client", w.Client)
	}
	if len(w.Chosen) > 0 {
		args = append(args, "--chosen", strings.Join(w.Chosen, ","))
	}
	return args
}

// Given returns an entry's options without those that install chose.
func (w Wrapping) Given(o Options) Options {
	for _, f := range o.flags() {
		// Install chooses no other mode, so any other has been edited in since.
		edited := f.name == "start" && o.Start != Auto
		if slices.Contains(w.Chosen, f.name) && !edited {
			f.field().SetZero()
		}
	}
	return o
}

// Choose fills the options that the user did not give from chosen, and notes which ones those are.
func (w *Wrapping) Choose(given, chosen Options) Options {
	merged := given.Over(chosen)
	givenFlags := given.flags()
	w.Chosen = nil
	for i, f := range merged.flags() {
		if givenFlags[i].field().IsZero() && !f.field().IsZero() {
			w.Chosen = append(w.Chosen, f.name)
		}
	}
	return merged
}

// ParseOptions reads per-server flags, as [Options.GivenArgs] writes them.
func ParseOptions(args []string) (Options, error) {
	var o Options
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	o.Bind(flags)
	err := flags.Parse(args)
	return o, err
}
