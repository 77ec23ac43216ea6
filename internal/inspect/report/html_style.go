package report

// chartStyle is all that a picture needs by itself.
const chartStyle literal = `
:root {
  color-scheme: light dark;
  --page: #f6f7f9; --card: #fff; --line: #dde1e6; --ink: #1b1f24; --soft: #59636e;
  --missing: #d8433b; --listed: #f0b13c; --ready: #bfe6cc; --good: #17753a; --bad: #bd2c25; --sample: #3672d9;
}
@media (prefers-color-scheme: dark) {
  :root {
    --page: #0d1117; --card: #161b22; --line: #30363d; --ink: #e6edf3; --soft: #9aa4af;
    --missing: #ee625a; --listed: #d9a23a; --ready: #1f4a31; --good: #56d07b; --bad: #ff8078; --sample: #6ba5ff;
  }
}
svg { font: 12px system-ui, -apple-system, "Segoe UI", Helvetica, Arial, sans-serif }
text { fill: var(--soft) }
.name { fill: var(--ink); font-size: 14px; font-weight: 600 }
.end { text-anchor: end }
.middle { text-anchor: middle }
text.good { fill: var(--good) }
text.bad { fill: var(--bad) }
.card { fill: var(--card); stroke: var(--line) }
.grid { stroke: var(--line) }
.missing { fill: var(--missing) }
.listed { fill: var(--listed) }
.ready { fill: var(--ready) }
`

const pageStyle literal = `
* { box-sizing: border-box }
body { margin: 0; background: var(--page); color: var(--ink); font: 15px/1.5 system-ui, -apple-system, "Segoe UI", Helvetica, Arial, sans-serif }
main { max-width: 940px; margin: 0 auto; padding: 32px 20px 48px; overflow-wrap: anywhere }
h1 { margin: 0; font-size: 26px; letter-spacing: -.01em }
h2 { margin: 0; font-size: 18px }
h3 { margin: 16px 0 0; font-size: 14px }
p { margin: 4px 0 0 }
ul { margin: 12px 0 0; padding-left: 20px }
li + li { margin-top: 4px }
section { margin-top: 16px; padding: 20px; background: var(--card); border: 1px solid var(--line); border-radius: 10px; break-inside: avoid }
.soft, th { color: var(--soft) }
.small { font-size: 13px }
.trouble { color: var(--bad) }
code, pre { font: 12.5px/1.5 ui-monospace, SFMono-Regular, Menlo, Consolas, monospace }
pre { margin: 8px 0 0; padding: 10px 12px; background: var(--page); border-radius: 6px; white-space: pre-wrap }
.tiles { display: grid; grid-template-columns: repeat(auto-fit, minmax(170px, 1fr)); gap: 0 16px; margin-top: 8px }
.tiles section { padding: 14px 20px }
.tiles b { display: block; font-size: 24px; font-weight: 600; letter-spacing: -.01em }
.wide { margin-top: 14px; overflow-x: auto }
.wide svg { display: block; width: 100%; min-width: 680px; height: auto }
table { width: 100%; border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums; white-space: nowrap }
th, td { padding: 6px 0 6px 16px; text-align: right; font-weight: 400 }
td, tbody th { border-top: 1px solid var(--line) }
tr > :first-child { padding-left: 0; text-align: left }
tbody th { color: var(--ink) }
.left { text-align: left }
.label { fill: var(--ink) }
.sample { fill: var(--sample) }
.median { stroke: var(--ink); stroke-width: 1.5 }
.ceiling { stroke: var(--missing); stroke-width: 2 }
.margin { stroke: var(--soft); stroke-dasharray: 2 4 }
.curve { fill: var(--ready); stroke: var(--good); stroke-width: 1.5; stroke-linejoin: round }
.lacking { fill: var(--missing); opacity: .16 }
`
