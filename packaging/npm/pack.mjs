// Packs the binaries of a GoReleaser run for npm: one package per platform, and a launcher that
// depends on them all. The tarballs land in DIST/npm. Nothing is published.
//
// Usage: node packaging/npm/pack.mjs [DIST]
import { execSync } from 'node:child_process'
import { chmodSync, copyFileSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { basename, dirname, join, resolve } from 'node:path'
import { fileURLToPath } from 'node:url'

const here = dirname(fileURLToPath(import.meta.url))
const root = resolve(here, '../..')
const dist = resolve(process.argv[2] ?? join(root, 'dist'))
const out = join(dist, 'npm')

const readDist = (name) => JSON.parse(readFileSync(join(dist, name), 'utf8'))
const nodeName = (goName) => ({ windows: 'win32', amd64: 'x64' })[goName] ?? goName
const { version } = readDist('metadata.json')

function pack(manifest, program, ...documents) {
  const folder = join(out, 'staging')
  mkdirSync(folder, { recursive: true })
  for (const file of [program, join(root, 'LICENSE'), ...documents]) {
    copyFileSync(file, join(folder, basename(file)))
  }
  chmodSync(join(folder, basename(program)), 0o755)
  const shared = { version, license: 'Apache-2.0', repository: 'github:preheat-mcp/preheat' }
  writeFileSync(join(folder, 'package.json'), JSON.stringify({ ...manifest, ...shared }, null, 2) + '\n')
  const tarball = execSync('npm pack --silent --pack-destination ..', { cwd: folder, encoding: 'utf8' })
  rmSync(folder, { recursive: true })
  console.log(join(out, tarball.trim()))
}

rmSync(out, { recursive: true, force: true })

const optionalDependencies = {}
for (const { goos, goarch, path } of readDist('artifacts.json').filter(({ type }) => type === 'Binary')) {
  const [os, cpu] = [nodeName(goos), nodeName(goarch)]
  const name = `@preheat-mcp/${os}-${cpu}`
  const description = `The preheat binary for ${os} on ${cpu}; install preheat-mcp instead`
  pack({ name, description, os: [os], cpu: [cpu], preferUnplugged: true }, resolve(root, path))
  optionalDependencies[name] = version
}

pack(
  {
    name: 'preheat-mcp',
    description: "Put every MCP server's tools in an agent's first turn",
    bin: { preheat: 'launcher.js' },
    engines: { node: '>=18' },
    optionalDependencies,
  },
  join(here, 'launcher.js'),
  join(here, 'README.md'),
)
