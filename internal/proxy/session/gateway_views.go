package session

import (
	"slices"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
)

// viewPaths are the places in a tool's _meta that may name its view: the present one, and an older one.
var viewPaths = [...][]string{{"ui", "resourceUri"}, {"ui/resourceUri"}}

// views routes the requests of MCP Apps. There a tool names a page, its view, which the client reads
// as a resource and shows. The page knows nothing of the gateway, so it calls tools by their own names.
type views struct {
	byURI     map[string]route // the views that tools name
	byOwnName map[string]route // the tools that a view may call
}

// indexViews routes the views of these tools. Where two servers name the same view, it changes
// their tools to name an alias.
func indexViews(tools []entry) views {
	owners := map[string]members{}
	hasViews := map[*member]bool{}
	for _, e := range tools {
		uri := viewOf(e.meta)
		if uri != "" && !slices.Contains(owners[uri], e.member) {
			owners[uri] = append(owners[uri], e.member)
			hasViews[e.member] = true
		}
	}
	if len(owners) == 0 {
		return views{}
	}
	v := views{byURI: map[string]route{}, byOwnName: map[string]route{}}
	for uri, claimants := range owners {
		v.byURI[uri] = routeToView(uri, claimants)
	}
	ownNames := map[string][]*entry{}
	for i := range tools {
		e := &tools[i]
		if uri := viewOf(e.meta); len(owners[uri]) > 1 {
			e.item = withView(e.item, e.member.alias(uri))
		}
		if hasViews[e.member] && isVisibleTo(e.meta, "app") {
			ownNames[e.own] = append(ownNames[e.own], e)
		}
	}
	for name, claims := range ownNames {
		v.byOwnName[name] = routeToTool(claims)
	}
	return v
}

func routeToView(uri string, claimants members) route {
	if len(claimants) == 1 {
		return route{member: claimants[0], name: jsonrpc.String(uri)}
	}
	var r route
	for _, m := range claimants {
		r.choices = append(r.choices, m.alias(uri))
	}
	return r
}

// routeToTool refuses a name that several servers have. Nothing in a call says which view made it,
// and a guess could run it on the wrong server.
func routeToTool(claims []*entry) route {
	if len(claims) == 1 {
		return claims[0].route()
	}
	var r route
	for _, e := range claims {
		r.choices = append(r.choices, e.shown)
	}
	return r
}

// viewOf returns the URI of the view that a tool's _meta names, or "".
func viewOf(meta jsonrpc.Value) string {
	for _, path := range viewPaths {
		if uri := meta.Get(path...).Text(); uri != "" {
			return uri
		}
	}
	return ""
}

// withView returns a tool that names another view.
func withView(tool jsonrpc.Value, uri string) jsonrpc.Value {
	meta := tool.Get(mcp.Meta)
	for _, path := range viewPaths {
		if meta.Get(path...) != nil {
			meta = meta.Set(jsonrpc.String(uri), path...)
		}
	}
	return tool.Set(meta, mcp.Meta)
}

// isVisibleTo reports whether a tool's _meta lets the "model" or an "app" call it. By default both may.
func isVisibleTo(meta jsonrpc.Value, caller string) bool {
	visibility := meta.Get("ui", "visibility")
	for allowed := range visibility.Items() {
		if allowed.Is(caller) {
			return true
		}
	}
	return !visibility.IsArray()
}

// isOnlyForViews reports whether a tool is hidden from the model. It then keeps its own name,
// since a client lets a view call only names that are in the list.
func isOnlyForViews(meta jsonrpc.Value) bool {
	return !isVisibleTo(meta, "model") && isVisibleTo(meta, "app")
}
