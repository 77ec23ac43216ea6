package bridge

import (
	"fmt"
	"strings"
	"testing"
)

func expandLegacy(script string) string {
	return strings.ReplaceAll(script, "WHO", `"io/protocolVersion":"2026-07-28","io/clientInfo":{"name":"c"},"io/clientCapabilities":{"roots":{},"elicitation":{"url":{}}}`)
}

const legacyHandshake = `
	client {"id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","clientInfo":{"name":"c"},"capabilities":{"roots":{},"elicitation":{"url":{}},"tasks":{}}}}
	->server {"id":1,"method":"server/discover","params":{"_meta":{WHO}}}
	server {"id":1,"result":{"supportedVersions":["2026-07-28"],"instructions":"hi","_meta":{"io/serverInfo":{"name":"s","version":"1"}},"capabilities":{"tools":{"listChanged":true},"resources":{"subscribe":true},"extensions":{"io/tasks":{}}}}}
	->client {"id":1,"result":{"protocolVersion":"2025-11-25","instructions":"hi","serverInfo":{"name":"s","version":"1"},"capabilities":{"tools":{"listChanged":true},"resources":{"subscribe":true},"extensions":{}}}}
	client {"method":"notifications/initialized"}
	->server {"id":"era-1","method":"subscriptions/listen","params":{"notifications":{"toolsListChanged":true},"_meta":{WHO}}}
	server {"method":"notifications/subscriptions/acknowledged","params":{"notifications":{"toolsListChanged":true},"_meta":{"io/subscriptionId":"era-1"}}}
`

const twoQuestions = `
	client {"id":2,"method":"tools/call","params":{"name":"t"}}
	->server {"id":2,"method":"tools/call","params":{"name":"t","_meta":{WHO}}}
	server {"id":2,"result":{"resultType":"input_required","requestState":"k9","inputRequests":{"a":{"method":"roots/list"},"b":{"method":"elicitation/create","params":{"mode":"url"}}}}}
	->client {"id":"era-2","method":"roots/list"}
	->client {"id":"era-3","method":"elicitation/create","params":{"mode":"url","elicitationId":"era-3"}}
`

const twoAnswers = twoQuestions + `
	client {"id":"era-3","result":{"action":"accept"}}
	client {"id":"era-2","result":{"roots":[]}}
	->server {"id":"era-4","method":"tools/call","params":{"name":"t","requestState":"k9","inputResponses":{"a":{"roots":[]},"b":{"action":"accept"}},"_meta":{WHO}}}
`

var legacyScripts = map[string]string{
	"unknown fields and big numbers survive": `
		client {"id":2,"method":"tools/call","params":{"name":"t","x":9007199254740993,"_meta":{"traceparent":"p"}}}
		->server {"id":2,"method":"tools/call","params":{"name":"t","x":9007199254740993,"_meta":{WHO,"traceparent":"p"}}}
		server {"id":2,"result":{"resultType":"complete","content":[{"type":"resource_link"}],"structuredContent":{"n":1.50}}}
		->client {"id":2,"result":{"resultType":"complete","content":[{"type":"resource_link"}],"structuredContent":{"n":1.50}}}`,

	"a server may spell an id another way": `
		client {"id":2,"method":"tools/call","params":{"name":"t"}}
		->server {"id":2,"method":"tools/call","params":{"name":"t","_meta":{WHO}}}
		server {"id":2.0,"result":{}}
		->client {"id":2,"result":{}}`,

	"what the modern era removed stays here": `
		client {"id":2,"method":"ping"}
		->client {"id":2,"result":{}}
		client {"method":"notifications/roots/list_changed"}
		client {"id":3,"method":"logging/setLevel","params":{"level":"loud"}}
		->client {"id":3,"error":{"code":-32602,"message":"level must be one of the eight from debug to emergency"}}
		client {"id":4,"method":"logging/setLevel","params":{"level":"info"}}
		->client {"id":4,"result":{}}
		client {"id":5,"method":"tools/list"}
		->server {"id":5,"method":"tools/list","params":{"_meta":{WHO,"io/logLevel":"info"}}}
		server {"method":"notifications/message","params":{"level":"info","data":1}}
		->client {"method":"notifications/message","params":{"level":"info","data":1}}`,

	"output that is no object": `
		client {"id":2,"method":"tools/list"}
		->server {"id":2,"method":"tools/list","params":{"_meta":{WHO}}}
		server {"id":2,"result":{"tools":[{"name":"a","outputSchema":{"type":"array"}},{"name":"b","outputSchema":{"type":"object"}}]}}
		->client {"id":2,"result":{"tools":[{"name":"a"},{"name":"b","outputSchema":{"type":"object"}}]}}
		client {"id":3,"method":"tools/call","params":{"name":"a"}}
		->server {"id":3,"method":"tools/call","params":{"name":"a","_meta":{WHO}}}
		server {"id":3,"result":{"content":[],"structuredContent":[1,2]}}
		->client {"id":3,"result":{"content":[{"type":"text","text":"[1,2]"}]}}`,

	"an unknown resource": `
		client {"id":2,"method":"resources/read","params":{"uri":"x:"}}
		->server {"id":2,"method":"resources/read","params":{"uri":"x:","_meta":{WHO}}}
		server {"id":2,"error":{"code":-32602,"message":"no"}}
		->client {"id":2,"error":{"code":-32002,"message":"no"}}`,

	"input becomes requests and a retry": twoAnswers + `
		server {"id":"era-4","result":{"resultType":"input_required","inputRequests":{"c":{"method":"roots/list"}}}}
		->client {"id":"era-5","method":"roots/list"}
		client {"id":"era-5","result":{"roots":[]}}
		->server {"id":"era-6","method":"tools/call","params":{"name":"t","inputResponses":{"c":{"roots":[]}},"_meta":{WHO}}}
		server {"id":"era-6","result":{"content":[]}}
		->client {"id":2,"result":{"content":[]}}`,

	"a refused inputRequest fails the call": twoQuestions + `
		client {"id":"era-2","error":{"code":1,"message":"busy"}}
		->client {"method":"notifications/cancelled","params":{"requestId":"era-3","reason":"the request that needed this is over"}}
		->client {"id":2,"error":{"code":-32603,"message":"the server needs \"roots/list\", which the client refused: busy"}}
		client {"id":"era-3","result":{"action":"accept"}}`,

	"a inputRequest that the client cannot take": `
		client {"id":2,"method":"tools/call","params":{"name":"t"}}
		->server {"id":2,"method":"tools/call","params":{"name":"t","_meta":{WHO}}}
		server {"id":2,"result":{"resultType":"input_required","inputRequests":{"a":{"method":"roots/list"},"b":{"method":"sampling/createMessage"}}}}
		->client {"id":2,"error":{"code":-32603,"message":"the server needs \"sampling/createMessage\", which this client does not offer"}}`,

	"cancelling while the client is asked": twoQuestions + `
		client {"id":"era-2","result":{"roots":[]}}
		client {"method":"notifications/cancelled","params":{"requestId":2}}
		->client {"method":"notifications/cancelled","params":{"requestId":"era-3","reason":"the request that needed this is over"}}
		client {"id":"era-3","result":{"action":"accept"}}`,

	"cancelling a retry": twoAnswers + `
		client {"method":"notifications/cancelled","params":{"requestId":2}}
		->server {"method":"notifications/cancelled","params":{"requestId":"era-4"}}
		server {"id":"era-4","result":{"content":[]}}`,

	"progress rises across rounds": `
		client {"id":2,"method":"tools/call","params":{"_meta":{"progressToken":"p"}}}
		->server {"id":2,"method":"tools/call","params":{"_meta":{WHO,"progressToken":"p"}}}
		server {"method":"notifications/progress","params":{"progressToken":"p","progress":5}}
		->client {"method":"notifications/progress","params":{"progressToken":"p","progress":5}}
		server {"id":2,"result":{"resultType":"input_required","requestState":"s"}}
		->server {"id":"era-2","method":"tools/call","params":{"requestState":"s","_meta":{WHO,"progressToken":"p"}}}
		server {"method":"notifications/progress","params":{"progressToken":"p","progress":0,"total":2}}
		->client {"method":"notifications/progress","params":{"progressToken":"p","progress":6,"total":8}}`,

	"list changes lose their tag": `
		server {"method":"notifications/tools/list_changed","params":{"_meta":{"io/subscriptionId":"era-1"}}}
		->client {"method":"notifications/tools/list_changed","params":{}}`,

	"a subscription is a listen": `
		client {"id":2,"method":"resources/subscribe","params":{"uri":"x:"}}
		->server {"id":"era-2","method":"subscriptions/listen","params":{"notifications":{"resourceSubscriptions":["x:"]},"_meta":{WHO}}}
		server {"method":"notifications/subscriptions/acknowledged","params":{"notifications":{"resourceSubscriptions":["x:"]},"_meta":{"io/subscriptionId":"era-2"}}}
		->client {"id":2,"result":{}}
		client {"id":3,"method":"resources/subscribe","params":{"uri":"x:"}}
		->client {"id":3,"result":{}}
		server {"method":"notifications/resources/updated","params":{"uri":"x:","_meta":{"io/subscriptionId":"era-2"}}}
		->client {"method":"notifications/resources/updated","params":{"uri":"x:"}}
		client {"id":4,"method":"resources/unsubscribe","params":{"uri":"x:"}}
		->server {"method":"notifications/cancelled","params":{"requestId":"era-2","reason":"no longer wanted"}}
		->client {"id":4,"result":{}}`,

	"a subscription that the server refuses": `
		client {"id":2,"method":"resources/subscribe","params":{"uri":"x:"}}
		->server {"id":"era-2","method":"subscriptions/listen","params":{"notifications":{"resourceSubscriptions":["x:"]},"_meta":{WHO}}}
		server {"id":"era-2","error":{"code":-32602,"message":"no"}}
		->client {"id":2,"error":{"code":-32602,"message":"no"}}`,

	"an ended listen is reopened, but never in a loop": `
		wait 1m
		server {"id":"era-1","result":{"resultType":"complete"}}
		->server {"id":"era-2","method":"subscriptions/listen","params":{"notifications":{"toolsListChanged":true},"_meta":{WHO}}}
		server {"method":"notifications/subscriptions/acknowledged","params":{"notifications":{"toolsListChanged":true},"_meta":{"io/subscriptionId":"era-2"}}}
		->client {"method":"notifications/tools/list_changed"}
		server {"method":"notifications/cancelled","params":{"requestId":"era-2"}}
		wait 1s
		client {"id":2,"method":"ping"}
		->server {"id":"era-3","method":"subscriptions/listen","params":{"notifications":{"toolsListChanged":true},"_meta":{WHO}}}
		->client {"id":2,"result":{}}`,
}

func TestLegacyClient(t *testing.T) {
	for name, script := range legacyScripts {
		t.Run(name, func(t *testing.T) { play(t, ForLegacyClient, expandLegacy(legacyHandshake+script)) })
	}
}

func TestRoundsAreBounded(t *testing.T) {
	script := legacyHandshake + `
		client {"id":2,"method":"tools/call"}
		->server {"id":2,"method":"tools/call","params":{"_meta":{WHO}}}
		server {"id":2,"result":{"resultType":"input_required","requestState":"s"}}`
	for round := range maxRounds {
		script += fmt.Sprintf(`
			->server {"id":"era-%[1]d","method":"tools/call","params":{"requestState":"s","_meta":{WHO}}}
			server {"id":"era-%[1]d","result":{"resultType":"input_required","requestState":"s"}}`, round+2)
	}
	play(t, ForLegacyClient, expandLegacy(script+`
		->client {"id":2,"error":{"code":-32603,"message":"the server asked for input more than the limit of 10 times"}}`))
}

func TestOldClientsGetContentAsText(t *testing.T) {
	const link = `{"type":"text","text":"Resource \"n\": x:"}`
	for version, audio := range map[string]string{
		"2025-03-26": `{"type":"audio","mimeType":"audio/wav"}`,
		"2024-11-05": `{"type":"text","text":"[audio/wav audio, which protocol version 2024-11-05 cannot carry]"}`,
	} {
		play(t, ForLegacyClient, expandLegacy(strings.ReplaceAll(legacyHandshake, "2025-11-25", version)+`
			client {"id":2,"method":"tools/call"}
			->server {"id":2,"method":"tools/call","params":{"_meta":{WHO}}}
			server {"id":2,"result":{"content":[{"type":"resource_link","name":"n","uri":"x:"},{"type":"audio","mimeType":"audio/wav"}]}}
			->client {"id":2,"result":{"content":[`+link+`,`+audio+`]}}
			client {"id":3,"method":"prompts/get"}
			->server {"id":3,"method":"prompts/get","params":{"_meta":{WHO}}}
			server {"id":3,"result":{"messages":[{"role":"user","content":{"type":"resource_link","name":"n","uri":"x:"}}]}}
			->client {"id":3,"result":{"messages":[{"role":"user","content":`+link+`}]}}`))
	}
}

func TestAPrivateDiscoveryStaysPrivate(t *testing.T) {
	play(t, ForLegacyClient, expandLegacy(strings.ReplaceAll(legacyHandshake, `"instructions"`, `"cacheScope":"private","instructions"`)))
}
