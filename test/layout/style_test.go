package layout

import (
	"go/ast"
	"go/token"
	"go/types"
	"strings"
	"testing"
)

func TestAConditionOnlyTests(t *testing.T) {
	for _, s := range sources(t) {
		for node := range ast.Preorder(s.File) {
			var init ast.Stmt
			switch statement := node.(type) {
			case *ast.IfStmt:
				init = statement.Init
			case *ast.SwitchStmt:
				init = statement.Init
			}
			assignment, assigns := init.(*ast.AssignStmt)
			if init != nil && (!assigns || assignment.Tok != token.DEFINE) {
				t.Errorf("%s: give this call or write a statement of its own, before the condition", s.place(init))
			}
		}
	}
}

func TestAStatementAssignsOneThing(t *testing.T) {
	for _, s := range sources(t) {
		loopClauses := map[ast.Node]bool{}
		for node := range ast.Preorder(s.File) {
			switch statement := node.(type) {
			case *ast.ForStmt:
				loopClauses[statement.Init] = true
				loopClauses[statement.Post] = true
			case *ast.AssignStmt:
				if len(statement.Rhs) > 1 && !loopClauses[node] && !isSwap(statement) {
					t.Errorf("%s: give each of these assignments a statement of its own", s.place(node))
				}
			}
		}
	}
}

func isSwap(a *ast.AssignStmt) bool {
	same := func(x, y ast.Expr) bool { return types.ExprString(x) == types.ExprString(y) }
	return len(a.Rhs) == 2 && same(a.Lhs[0], a.Rhs[1]) && same(a.Lhs[1], a.Rhs[0])
}

func TestNoTypeHasTooManyJobs(t *testing.T) {
	const maxMethods = 45
	methods := map[string]map[string]bool{}
	for _, s := range sources(t) {
		for _, declaration := range s.Decls {
			function, ok := declaration.(*ast.FuncDecl)
			if !ok || function.Recv == nil || s.isTest() {
				continue
			}
			receiver := s.folder() + "." + strings.TrimPrefix(types.ExprString(function.Recv.List[0].Type), "*")
			if methods[receiver] == nil {
				methods[receiver] = map[string]bool{}
			}
			methods[receiver][function.Name.Name] = true
		}
	}
	for receiver, names := range methods {
		if len(names) > maxMethods {
			t.Errorf("%s has %d methods: split it into parts that own their state", receiver, len(names))
		}
	}
}
