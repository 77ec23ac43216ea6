package bridge

import (
	"strings"
	"testing"
)

func expandModern(script string) string {
	return strings.NewReplacer(
		"WHO", `"io/protocolVersion":"2026-07-28","io/clientInfo":{"name":"c"},"io/clientCapabilities":{"roots":{},"sampling":{},"elicitation":{"url":{}}}`,
		"SIGNED", `"resultType":"complete","_meta":{"io/serverInfo":{"name":"s"}}`,
	).Replace(script)
}

const modernHandshake = `
	client {"id":1,"method":"server/discover","params":{"_meta":{WHO}}}
	->server {"id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"c"}}}
	server {"id":1,"result":{"protocolVersion":"2025-06-18","serverInfo":{"name":"s"},"capabilities":{"logging":{},"tasks":{},"tools":{"listChanged":true},"resources":{"subscribe":true}}}}
	->server {"method":"notifications/initialized"}
	->client {"id":1,"result":{SIGNED,"ttlMs":0,"cacheScope":"private","supportedVersions":["2026-07-28"],"capabilities":{"logging":{},"tools":{"listChanged":true},"resources":{"subscribe":true}}}}
`

var modernScripts = map[string]string{
	"lists and calls": `
		client {"id":2,"method":"tools/list","params":{"_meta":{WHO}}}
		->server {"id":2,"method":"tools/list","params":{}}
		server {"id":2,"result":{"tools":[]}}
		->client {"id":2,"result":{SIGNED,"tools":[],"ttlMs":0,"cacheScope":"private"}}
		client {"id":3,"method":"tools/call","params":{"name":"t","_meta":{WHO,"progressToken":7}}}
		->server {"id":3,"method":"tools/call","params":{"name":"t","_meta":{"progressToken":7}}}
		server {"method":"notifications/progress","params":{"progressToken":7,"progress":1}}
		->client {"method":"notifications/progress","params":{"progressToken":7,"progress":1}}
		server {"id":3,"result":{"n":9007199254740993}}
		->client {"id":3,"result":{SIGNED,"n":9007199254740993}}`,

	"a server may spell an id another way": `
		client {"id":2,"method":"tools/call","params":{"name":"t","_meta":{WHO}}}
		->server {"id":2,"method":"tools/call","params":{"name":"t"}}
		server {"id":2.0,"result":{}}
		->client {"id":2,"result":{SIGNED}}
		client {"id":3,"method":"tools/call","params":{"name":"t","_meta":{WHO}}}
		->server {"id":3,"method":"tools/call","params":{"name":"t"}}
		server {"id":"3","result":{}}
		->client {"id":3,"result":{SIGNED}}`,

	"requests that a modern server would refuse": `
		client {"id":2,"method":"tools/list"}
		->client {"id":2,"error":{"code":-32602,"message":"params._meta has no valid io.modelcontextprotocol/protocolVersion"}}
		client {"id":3,"method":"tools/list","params":{"_meta":{"io/protocolVersion":"2099-01-01","io/clientCapabilities":{}}}}
		->client {"id":3,"error":{"code":-32022,"message":"Unsupported protocol version","data":{"supported":["2026-07-28"],"requested":"2099-01-01"}}}
		client {"id":4,"method":"ping","params":{"_meta":{WHO}}}
		->client {"id":4,"error":{"code":-32601,"message":"Method not found"}}`,

	"the server's own requests": `
		server {"id":1,"method":"ping"}
		->server {"id":1,"result":{}}
		server {"id":2,"method":"roots/list"}
		->server {"id":2,"error":{"code":-32601,"message":"roots/list is not available: the client speaks only protocol version 2026-07-28, in which a server cannot send requests"}}`,

	"changes reach only those who listen": `
		server {"method":"notifications/tools/list_changed"}
		client {"id":2,"method":"subscriptions/listen","params":{"_meta":{WHO},"notifications":{"toolsListChanged":true,"promptsListChanged":true,"resourceSubscriptions":["x:"]}}}
		->server {"id":"era-1","method":"resources/subscribe","params":{"uri":"x:"}}
		->client {"method":"notifications/subscriptions/acknowledged","params":{"notifications":{"toolsListChanged":true,"resourceSubscriptions":["x:"]},"_meta":{"io/subscriptionId":2}}}
		server {"id":"era-1","result":{}}
		client {"id":3,"method":"subscriptions/listen","params":{"_meta":{WHO},"notifications":{"resourceSubscriptions":["x:"]}}}
		->client {"method":"notifications/subscriptions/acknowledged","params":{"notifications":{"resourceSubscriptions":["x:"]},"_meta":{"io/subscriptionId":3}}}
		server {"method":"notifications/tools/list_changed"}
		->client {"method":"notifications/tools/list_changed","params":{"_meta":{"io/subscriptionId":2}}}
		client {"method":"notifications/cancelled","params":{"requestId":2}}
		server {"method":"notifications/resources/updated","params":{"uri":"x:"}}
		->client {"method":"notifications/resources/updated","params":{"uri":"x:","_meta":{"io/subscriptionId":3}}}
		client {"method":"notifications/cancelled","params":{"requestId":3}}
		->server {"id":"era-2","method":"resources/unsubscribe","params":{"uri":"x:"}}`,

	"logs reach only a request that asked": `
		client {"id":2,"method":"tools/call","params":{"_meta":{WHO,"io/logLevel":"warning"}}}
		->server {"id":"era-1","method":"logging/setLevel","params":{"level":"warning"}}
		client {"id":3,"method":"tools/call","params":{"_meta":{WHO}}}
		client {"method":"notifications/cancelled","params":{"requestId":3}}
		server {"id":"era-1","result":{}}
		->server {"id":2,"method":"tools/call","params":{}}
		server {"method":"notifications/message","params":{"level":"info"}}
		server {"method":"notifications/message","params":{"level":"error"}}
		->client {"method":"notifications/message","params":{"level":"error"}}
		client {"method":"notifications/cancelled","params":{"requestId":2}}
		->server {"method":"notifications/cancelled","params":{"requestId":2}}
		server {"method":"notifications/message","params":{"level":"error"}}
		server {"id":2,"result":{}}`,

	"an unknown resource": `
		client {"id":2,"method":"resources/read","params":{"uri":"x:","_meta":{WHO}}}
		->server {"id":2,"method":"resources/read","params":{"uri":"x:"}}
		server {"id":2,"error":{"code":-32002,"message":"no"}}
		->client {"id":2,"error":{"code":-32602,"message":"no"}}`,

	"a page that must be opened first": `
		client {"id":2,"method":"tools/call","params":{"_meta":{WHO}}}
		->server {"id":2,"method":"tools/call","params":{}}
		server {"id":2,"error":{"code":-32042,"message":"m","data":{"elicitations":[{"mode":"url","url":"u","elicitationId":"e"}]}}}
		->client {"id":2,"result":{"resultType":"input_required","inputRequests":{"page-1":{"method":"elicitation/create","params":{"mode":"url","url":"u"}}}}}
		client {"id":3,"method":"tools/call","params":{"inputResponses":{"page-1":{"action":"accept"}},"_meta":{WHO}}}
		->server {"id":3,"method":"tools/call","params":{}}
		client {"id":4,"method":"tools/call","params":{"inputResponses":{"page-1":{"action":"decline"}},"_meta":{WHO}}}
		->client {"id":4,"error":{"code":-32603,"message":"the server needs the user to open a page first, and that was declined"}}`,

	"a page that this client cannot open": `
		client {"id":2,"method":"tools/call","params":{"_meta":{"io/protocolVersion":"2026-07-28","io/clientCapabilities":{}}}}
		->server {"id":2,"method":"tools/call","params":{}}
		server {"id":2,"error":{"code":-32042,"message":"m","data":{"elicitations":[{}]}}}
		->client {"id":2,"error":{"code":-32021,"message":"m","data":{"elicitations":[{}],"requiredCapabilities":{"elicitation":{"url":{}}}}}}`,
}

func TestModernClient(t *testing.T) {
	for name, script := range modernScripts {
		t.Run(name, func(t *testing.T) { play(t, ForModernClient, expandModern(modernHandshake+script)) })
	}
}
