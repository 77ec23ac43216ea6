package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/preheat-mcp/preheat/internal/inspect/demo"
	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/testkit/npmregistry"
)

// theFour are real servers, written as users write them. The filesystem server is the last to be started.
type theFour struct {
	servers []server.Spec
	calls   []demo.RealServer // what to call on each
	bare    route             // the installed programs, started by hand with a compile cache
}

func (f theFour) filesystemCall() jsonrpc.Value {
	last := f.calls[len(f.calls)-1]
	return callParams(last.Tool, last.Arguments)
}

// theFour gives the lab an npm whose registry is on loopback, with the versions that test/npm has
// installed, and has npx fetch them. So nothing is downloaded, and direct pays less for its registry than it would.
func (l *lab) theFour() (four theFour) {
	packages := filepath.Join(l.root, "test", "npm")
	_, noNpx := exec.LookPath("npx")
	_, noPackages := os.Stat(filepath.Join(packages, "node_modules"))
	if noNpx != nil || noPackages != nil {
		check(skipError("it needs npx, and `npm install` in test/npm"))
	}
	if l.registry == nil {
		l.registry = npmregistry.Start()
		check(l.registry.PublishInstalled(packages))
	}
	npmrc := l.registry.Npmrc() + "cache=" + filepath.Join(l.scratch, "npm-cache") + "\n"
	check(os.WriteFile(filepath.Join(l.dir, ".npmrc"), []byte(npmrc), 0o600))

	for _, each := range slices.Backward(demo.RealServers(l.dir)) {
		four.servers = append(four.servers, server.Spec{Name: each.Name, Command: each.Command()})
		four.calls = append(four.calls, each)
		program := filepath.Join(packages, "node_modules", ".bin", each.Program)
		cache := "NODE_COMPILE_CACHE=" + filepath.Join(l.dir, "compiled")
		four.bare = append(four.bare, slices.Concat([]string{"env", cache, "node", program}, each.Args))
	}
	l.open(direct(four.servers...)).close()
	l.open(four.bare).close()
	return four
}

// primed holds one whole session on a route, as a user has before the one that counts.
func (l *lab) primed(r route, four theFour) route {
	l.footprint(r, four.calls)
	return r
}

// A footprint is what all the processes of a session have cost, a second after its calls.
type footprint struct{ cpu, memory float64 }

// footprint holds a session that calls its last servers, one call for each.
func (l *lab) footprint(r route, calls []demo.RealServer) footprint {
	s := l.open(r)
	defer s.close()
	for i, c := range s.clients[len(s.clients)-len(calls):] {
		c.send(mcp.CallTool, callParams(calls[i].Tool, calls[i].Arguments))
		reply := c.reply()
		if !bytes.Contains(reply, []byte(calls[i].Answer)) {
			check(fmt.Errorf("%s answered %s", calls[i].Name, reply))
		}
	}
	time.Sleep(time.Second)
	pids := l.processes()
	return footprint{cpuTime(pids), privateMemory(pids)}
}

// footprints returns the medians of CPU time and of memory on each route.
func (l *lab) footprints(rounds int, calls []demo.RealServer, routes ...route) (cpu, memory []float64) {
	cpuSamples := make([][]float64, len(routes))
	var trials []trial
	for i, r := range routes {
		trials = append(trials, func() float64 {
			f := l.footprint(r, calls)
			cpuSamples[i] = append(cpuSamples[i], f.cpu)
			return f.memory
		})
	}
	memory = l.interleave(rounds, trials...)
	for _, samples := range cpuSamples {
		cpu = append(cpu, median(samples))
	}
	return cpu, memory
}

func firstCallRow(l *lab) {
	needProc()
	four := l.theFour()
	shims := l.primed(l.shims(four.servers), four)
	call := four.filesystemCall()
	m := l.interleave(9, l.firstCall(direct(four.servers...), call), l.firstCall(four.bare[3:], call), l.firstCall(shims, call))
	l.report(compared("the four: a call sent at once to the filesystem server has returned", millis, m).atMost(m[0]/6, "direct ÷ 6"))
}

func footprintRows(l *lab) {
	needProc()
	four := l.theFour()
	cpu, memory := l.footprints(5, four.calls, direct(four.servers...), four.bare, l.primed(l.shims(four.servers), four))
	l.report(compared("the four, each called once: CPU time", millis, cpu).atMost(cpu[0]/2.5, "direct ÷ 2.5"))
	l.report(compared("the same: private memory", mebibytes, memory).atMost(memory[0]/2, "direct ÷ 2"))
}

func oneUsedRow(l *lab) {
	needProc()
	four := l.theFour()
	installed := l.installed(four.servers)
	calls := four.calls[3:]
	for range 3 { // after so many sessions, `--start auto` knows which servers go unused
		l.footprint(installed, calls)
	}
	_, memory := l.footprints(3, calls, direct(four.servers...), four.bare[3:], installed)
	name := "the four after `install`, when sessions call only the filesystem server: private memory"
	l.report(compared(name, mebibytes, memory).atMost(memory[0]/6, "direct ÷ 6"))
}

// installed runs `preheat install` on a config with these servers, and returns the commands that it then holds.
func (l *lab) installed(servers []server.Spec) (r route) {
	file := l.config(servers...)
	l.cleanup(l.stopAll)
	l.run("install", "--yes", "-c", file)
	var config demo.ConfigFile
	check(json.Unmarshal(must(os.ReadFile(file)), &config))
	for _, s := range servers {
		entry := config.Servers[s.Name]
		r = append(r, append([]string{entry.Command}, entry.Args...))
	}
	return r
}

// noRegistryRow has a check for updates due in every session. Its floor is the same with the registry up.
func noRegistryRow(l *lab) {
	needProc()
	four := l.theFour()
	shims := l.primed(l.shims(four.servers), four)
	checking := func() float64 {
		defer l.stopAll()
		for _, asked := range must(filepath.Glob(filepath.Join(l.dir, ".preheat", "npx", "*", "*", "asked"))) {
			check(os.Remove(asked))
		}
		return l.firstCall(shims, four.filesystemCall())()
	}
	reachable := l.interleave(7, checking)[0]
	l.registry.Close()
	l.registry = nil
	r := row{Name: "the four, with the registry refusing connections: that call has returned", Unit: millis, Floor: reachable}
	r.Preheat = l.interleave(7, checking)[0]
	if l.effort >= 1 { // npm retries for over a minute
		r.Direct = l.firstCall(direct(four.servers...), four.filesystemCall())()
	}
	l.report(r.atMost(1.1*reachable, "floor + 10% for noise"))
	check(os.RemoveAll(filepath.Join(l.scratch, "npm-cache"))) // another registry will have another address
}
