#!/usr/bin/env node
// A server with one tool, which tells how the server was started. The package's version is in its description.
const fs = require('fs');
const { version, broken } = require('./package.json');
const parent = () => require('child_process').execSync(`ps -o comm= -p ${process.ppid}`, { encoding: 'utf8' });
if (broken || (process.env.NEEDS_NPM && parent().includes('preheat'))) process.exit(1);
if (process.env.STARTS) fs.appendFileSync(process.env.STARTS, `${version}\n`);
if (process.env.LISTEN) require('net').createServer().listen(0, '127.0.0.1').unref();
const pause = (ms) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
while (process.env.HANG) {
  fs.writeSync(2, 'retrying\n');
  pause(100);
}
while (fs.existsSync(`${process.env.HOME}/hold`)) pause(10);
if (process.env.LOCK) {
  fs.writeFileSync(process.env.LOCK, '', { flag: 'wx' });
  process.on('exit', () => fs.rmSync(process.env.LOCK));
}

const results = {
  initialize: ({ protocolVersion }) => ({ protocolVersion, capabilities: { tools: {} }, serverInfo: { name: 'about', version } }),
  'tools/list': () => ({ tools: [{ name: 'about', description: version, inputSchema: { type: 'object' } }] }),
  'tools/call': () => {
    const { argv, execArgv, env, pid, ppid } = process;
    const about = { version, file: __filename, dir: process.cwd(), argv, execArgv, env, pid, ppid };
    return { content: [{ type: 'text', text: JSON.stringify(about) }] };
  },
};
require('readline').createInterface({ input: process.stdin }).on('line', (line) => {
  const { id, method, params } = JSON.parse(line);
  if (id === undefined) return;
  const reply = results[method] ? { result: results[method](params) } : { error: { code: -32601, message: method } };
  console.log(JSON.stringify({ jsonrpc: '2.0', id, ...reply }));
});
