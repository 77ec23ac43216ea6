#!/usr/bin/env node
// Runs the native preheat that npm installed for this platform.
'use strict'

const { spawn } = require('node:child_process')
const { isatty } = require('node:tty')

const platformPackage = `@preheat-mcp/${process.platform}-${process.arch}`

function fail(why) {
  console.error(`preheat: ${why}`)
  process.exit(1)
}

function findBinary() {
  if (!(platformPackage in require('./package.json').optionalDependencies)) {
    fail(`there is no build for ${process.platform} on ${process.arch}`)
  }
  try {
    return require.resolve(`${platformPackage}/${process.platform === 'win32' ? 'preheat.exe' : 'preheat'}`)
  } catch {
    fail(`${platformPackage} is not installed; install preheat-mcp again, without --omit=optional`)
  }
}

const child = spawn(findBinary(), process.argv.slice(2), { stdio: 'inherit' })
child.on('error', (error) => fail(error.message))

for (const signal of ['SIGHUP', 'SIGINT', 'SIGTERM']) {
  process.on(signal, () => {
    // A terminal has sent its Ctrl+C to the child already.
    if (signal !== 'SIGINT' || !isatty(0)) child.kill(signal)
  })
}

child.on('exit', (status, signal) => {
  process.exitCode = status ?? 1
  if (signal) {
    process.removeAllListeners(signal)
    process.kill(process.pid, signal)
  }
})
