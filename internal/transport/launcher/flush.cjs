// preheat loads this ahead of a server, so that Node's compile cache is written even if the server is killed.
'use strict';

// The server sees no flag that npx would not have given it, and passes none on to its children.
const own = process.execArgv.indexOf('--require');
if (own >= 0) process.execArgv.splice(own, 2);

// Node has this from 22.10 on. It writes only what is new, and the timers keep no process alive.
const { flushCompileCache } = require('module');
if (flushCompileCache) {
  for (const delay of [1000, 10000]) setTimeout(flushCompileCache, delay).unref();
}
