package catalog

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/testkit"
)

func everything() Catalogue {
	return offering("tool").instructing("Hi").listing(mcp.Prompts, "prompt").listing(mcp.Resources, "resource")
}

func TestWorktreesAndSubfoldersBorrowAtOnce(t *testing.T) {
	v := newVisit(t).as(listsOnce)
	v.learn(everything())
	v.gets("Hi tool prompt resource")
	v.in("shop-fix").gets("borrowed Hi tool prompt")
	v.in("shop/src").gets("borrowed Hi tool prompt")
	v.in("blog").gets("waits")
}

func TestTextThatNamesItsFolderStaysThere(t *testing.T) {
	for name, spell := range map[string]func(string) string{
		"path":      func(path string) string { return path },
		"URI":       FileURI,
		"a file in": func(path string) string { return path + "/README" },
	} {
		t.Run(name, func(t *testing.T) {
			v := newVisit(t)
			v.write("a b/.git/HEAD", "")
			v.write("a b/src/main.go", "")
			named := spell(v.path("a b"))
			v.in("a b/src").learn(offering("tool").instructing(named))
			v.in("a b").gets("waits")
			v.in("a b/src").learn(offering(named).instructing("Hi"))
			v.in("a b").gets("borrowed Hi")
		})
	}
}

func TestEscapedPathsNameTheFolderToo(t *testing.T) {
	for _, answer := range []string{`"\/work\/caf` + "é" + `"`, `"/work/caf\u00e9"`, `"file:///work/caf%C3%A9"`} {
		testkit.Equal(t, answer, namesOf("/work/café").in(&Catalogue{Handshake: jsonrpc.Value(answer)}), handshakePart)
	}
}

func TestProjectsBorrowOnceAnEmptyFolderAndAProjectAgree(t *testing.T) {
	v := newVisit(t)
	v.learn(everything())
	v.in("wiki").learn(everything())
	v.in("blog").gets("waits")

	v = newVisit(t)
	v.inScratch().learn(everything())
	v.gets("waits")
	v.learn(everything())
	v.in("blog").gets("borrowed Hi tool prompt")
}

func TestAnywhereIsTheUsersWord(t *testing.T) {
	v := newVisit(t).as(listsOnce)
	anywhere := v.inScratch()
	anywhere.location.Anywhere = true
	anywhere.learn(offering("a"))
	v.gets("borrowed a")
	anywhere.warming().learn(offering())
	v.gets("waits")
	anywhere.warming().learn(offering("a").instructing("You are in " + ScratchPrefix + "1"))
	v.gets("waits")
}

func TestSettingsBorrowFromTheNearest(t *testing.T) {
	v := newVisit(t)
	v.with("MODE=a", "LANG=x").learn(everything())
	v.with("MODE=b").gets("borrowed Hi tool prompt resource")

	// The two differ by their program, so their difference is not held against the settings.
	v.write("server.py", "two")
	v.with("MODE=b", "LANG=x", "A=1").learn(everything().listing(mcp.Resources, "far"))
	v.with("MODE=c", "LANG=x").learn(everything().listing(mcp.Resources, "near"))
	v.with("MODE=d", "LANG=x", "B=1").learn(everything().listing(mcp.Resources, "farther"))
	v.with("MODE=c", "LANG=y").gets("borrowed Hi tool prompt near")
}

func TestClientThatListsOnceNeedsProofForEachSetting(t *testing.T) {
	v := newVisit(t).as(listsOnce)
	v.with("LANG=a").learn(offering("a"))
	v.with("LANG=b").gets("waits")
	v.with("LANG=b").learn(offering("a"))
	v.with("LANG=c").gets("borrowed a")
	v.with("LANG=c", "READ_ONLY=1").gets("waits")
	v.with("LANG=a", "PATH=/the/clients/own").gets("borrowed a")
}

func TestClientsBorrowAtOnceOnlyIfTheyListAgain(t *testing.T) {
	v := newVisit(t)
	v.learn(offering("a"))
	v.as(another).gets("borrowed a")
	v.as(listsOnce).gets("waits")
	v.asking(mcp.LatestLegacy, `{"sampling":{}}`).learn(offering("a"))
	v.as(listsOnce).gets("waits")
	v.as(another).learn(offering("a"))
	v.as(listsOnce).gets("borrowed a")
}

func TestExtensionsOfAClientDoNotMakeItAnother(t *testing.T) {
	v := newVisit(t).as(listsOnce)
	v.learn(offering("a"))
	v.asking(mcp.LatestLegacy, `{"experimental":{"x":{}}}`).gets("a")
}

func TestCredentials(t *testing.T) {
	for _, variable := range []string{
		"API_TOKEN=token-%d", "DATABASE_URL=postgres://db/%d", "KEY_FILE=/keys/%d",
		"SALESFORCE_SESSION_ID=00D5g000004Xq1z!AQ4AQHk9rT%d", "MYSQL_HOST=db%d", "ORDERS=Server=db%d;Database=orders",
	} {
		t.Run(variable, func(t *testing.T) {
			v := newVisit(t)
			of := func(person int) visit { return v.with(fmt.Sprintf(variable, person)) }
			of(1).learn(everything().instructing(""))
			of(2).gets("borrowed tool")
			of(2).as(listsOnce).gets("waits")

			of(1).learn(everything())
			of(2).gets("waits")
			of(1).with("UNUSED_API_KEY=something").learn(everything())
			of(2).gets("waits")
			of(2).learn(everything())
			of(3).gets("borrowed Hi tool prompt")
		})
	}
}

func TestPrivateAnswersNeverCrossCredentials(t *testing.T) {
	v := newVisit(t)
	live := offering("tool").listing(mcp.Prompts, "prompt")
	live.Lists[mcp.Tools].Body = live.Lists[mcp.Tools].Body.Set(jsonrpc.String("private"), "cacheScope")
	v.with("TOKEN=1").learn(live)
	v.with("TOKEN=2").learn(live)
	v.with("TOKEN=3").gets("borrowed prompt")
	v.with("TOKEN=1", "MODE=a").gets("borrowed tool prompt")
	v.with("TOKEN=1").warming().learn(live.saying("private", "cacheScope"))
	v.with("TOKEN=3").gets("waits")
}

func TestChangedProgram(t *testing.T) {
	for name, change := range map[string]func(*visit){
		"script":  func(v *visit) { v.write("server.py", "two") },
		"package": func(v *visit) { v.location.Package = func() string { return "p@2.0.0" } },
	} {
		t.Run(name, func(t *testing.T) {
			v := newVisit(t)
			v.learn(offering("a"))
			v.as(listsOnce).learn(offering("a"))
			change(&v)
			v.gets("borrowed a")
			v.as(listsOnce).gets("waits")
		})
	}
}

func TestDataFilesAndCopiesAreNoChangedProgram(t *testing.T) {
	v := newVisit(t).as(listsOnce)
	v.location.Server.Command = []string{v.location.Server.Command[0], "own.py", "notes.db"}
	for _, folder := range []string{"shop", "shop-fix"} {
		v.write(folder+"/own.py", "the same")
		v.write(folder+"/notes.db", folder)
	}
	v.learn(offering("a"))
	v.in("shop-fix").gets("borrowed a")
}

func TestOneDifferenceEndsBorrowingForGood(t *testing.T) {
	for name, step := range map[string]func(v visit, n int) visit{
		"worktrees":   func(v visit, n int) visit { return v.in([]string{"shop", "shop-fix", "shop/src"}[n]) },
		"projects":    func(v visit, n int) visit { return v.in([]string{"shop", "blog", "wiki"}[n]) },
		"settings":    func(v visit, n int) visit { return v.with(fmt.Sprint("MODE=", n)) },
		"credentials": func(v visit, n int) visit { return v.with(fmt.Sprint("TOKEN=", n)) },
		"clients":     func(v visit, n int) visit { return v.as(mcp.Client{Name: fmt.Sprint("client ", n)}) },
		"programs": func(v visit, n int) visit {
			v.write("server.py", fmt.Sprint(n))
			return v
		},
	} {
		t.Run(name, func(t *testing.T) {
			v := newVisit(t)
			step(v, 0).inScratch().learn(offering("a"))
			step(v, 0).learn(offering("a"))
			step(v, 2).gets("borrowed a")
			step(v, 1).learn(offering("b"))
			step(v, 2).gets("waits")
			step(v, 0).gets("a")
			step(v, 1).gets("b")

			step(v, 1).warming().learn(offering("a"))
			step(v, 0).learn(offering("a"))
			step(v, 2).gets("waits")
		})
	}
}

func TestADifferenceEndsOnlyItsOwnLine(t *testing.T) {
	v := newVisit(t)
	v.inScratch().with("FROM_THE_TERMINAL=1").learn(offering("help"))
	v.learn(offering("help", "build"))
	v.in("blog").gets("waits")
	v.in("shop-fix").with("MODE=a").as(another).gets("borrowed help build")
}

func TestAServerThatChangesByItselfEndsNoLine(t *testing.T) {
	v := newVisit(t)
	v.learn(offering("old"))
	v.in("shop-fix").learn(offering("old"))
	v.learn(offering("new"))
	v.in("shop/src").gets("borrowed new")

	// A new version number shows an upgrade, also where it is first seen in another folder.
	v.in("shop/src").learn(offering("newer").saying("2", "serverInfo", "version"))
	v.write("shop/docs/index", "")
	v.in("shop/docs").gets("borrowed newer")
}

func TestAToolThatIsRegisteredLateIsNoDifference(t *testing.T) {
	v := newVisit(t)
	v.learn(offering("early", "late"))
	worktree := v.in("shop-fix")
	session := NewStore(worktree.location)
	worktree.learnIn(session, offering("early"))
	worktree.learnIn(session, offering("early", "late"))
	v.in("shop/src").gets("borrowed early late")
}

func TestOrderIsNoDifference(t *testing.T) {
	v := newVisit(t)
	ordered := func(tools string) Catalogue {
		live := offering()
		live.Lists[mcp.Tools].Body = jsonrpc.Value(strings.ReplaceAll(tools, "'", `"`))
		return live
	}
	v.learn(ordered(`{'tools':[{'name':'a','inputSchema':{'required':['x','y'],'default':'p,q'}},{'name':'b'}]}`))
	v.in("shop-fix").learn(ordered(`{'ttlMs':5,'tools':[{'name':'b'},{'inputSchema':{'default':'q,p','required':['y','x']},'name':'a'}]}`))
	v.in("shop/src").gets("borrowed b a")
}

func TestLateToolsThatWarmingMissedAreNoDifference(t *testing.T) {
	brief := func(v visit) visit {
		v.location.Brief = true
		return v
	}
	registerLate := func(v visit) {
		session := NewStore(v.location)
		v.learnIn(session, offering("early"))
		v.learnIn(session, offering("early", "late"))
	}
	v := newVisit(t)
	brief(v).learn(offering("early"))
	registerLate(v.in("shop-fix"))
	v.in("shop/src").gets("borrowed early late")
	brief(v.with("MODE=a")).learn(offering("early"))
	v.in("shop/src").with("MODE=b").gets("borrowed early late")

	// A session that stayed, and got no late tool, does differ.
	v.learn(offering("early"))
	v.in("shop/src").gets("waits")
}

func TestStoresThatShareSurroundingsKeepTheirOwnOrigins(t *testing.T) {
	v := newVisit(t).as(listsOnce)
	v.learn(offering("a"))
	v.location.Surroundings = new(Surroundings)
	v.gets("a")
	v.in("blog").gets("waits")
	v.with("MODE=a").gets("waits")
	v.gets("a")

	v.write("server.py", "two")
	v.learn(offering("b"))
	v.gets("b")
}

func TestAFoldersOwnNameCountsUnlessItIsAnOrdinaryWord(t *testing.T) {
	v := newVisit(t)
	v.in("shop-fix").learn(offering("tool").instructing("Edit shop-fix"))
	v.gets("waits")

	v = newVisit(t)
	v.learn(offering("tool").instructing("Search the shop"))
	v.in("shop-fix").gets("borrowed Search the shop tool")
}

func TestAnInstalledCommandThatIsWrittenAgainIsAChangedProgram(t *testing.T) {
	for command, want := range map[string]string{"venv/bin/serve": "waits", "shop/bin/serve": "a"} {
		if runtime.GOOS == "windows" {
			command += ".exe"
		}
		v := newVisit(t).as(listsOnce)
		v.write(command, "from server import main")
		v.location.Server.Command = []string{v.path(command)}
		err := os.Chmod(v.path(command), 0o700)
		if err != nil {
			t.Fatal(err)
		}
		v.learn(offering("a"))
		v.gets("a")
		err = os.Chtimes(v.path(command), time.Time{}, time.Now().Add(time.Hour))
		if err != nil {
			t.Fatal(err)
		}
		v.gets(want)
	}
}
