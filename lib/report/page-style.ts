export const STYLE = `
:root { color-scheme: light dark; --paper: #fff; --ink: #1c2330; --faint: #667085; --rule: #e6e9ef; --card: #f5f7fa }
@media (prefers-color-scheme: dark) {
  :root { --paper: #12161d; --ink: #e4e8ef; --faint: #93a0b4; --rule: #2a313d; --card: #1b212b }
}
body { max-width: 1400px; margin: 0 auto; padding: 20px 28px 48px; background: var(--paper); color: var(--ink); font: 14px/1.45 system-ui, sans-serif }
h1 { margin: 0; font: 600 20px/1.3 ui-monospace, monospace; overflow-wrap: anywhere }
h2 { margin: 0; font-size: 14px; white-space: nowrap }
header p { margin: 4px 0 0; color: var(--faint) }
mark { margin-left: 8px; padding: 2px 8px; border-radius: 10px; background: #fdecc0; color: #6b4a00 }
dl { display: flex; flex-wrap: wrap; gap: 10px; margin: 16px 0 }
dl div { flex: 1 0 120px; padding: 8px 14px; border-radius: 8px; background: var(--card) }
dt { color: var(--faint); font-size: 12px }
dd { margin: 0; font-size: 21px; font-weight: 600 }
ul { margin: 0 0 12px; padding-left: 20px; overflow-wrap: anywhere }
nav { position: sticky; top: 0; z-index: 200; padding-top: 8px; border-bottom: 1px solid var(--rule); background: var(--paper) }
nav p { display: flex; gap: 12px; align-items: baseline; margin: 0 0 4px; color: var(--faint); font-size: 12px }
nav output { margin-left: auto; color: var(--ink); font-variant-numeric: tabular-nums }
nav div { position: relative }
nav label { position: absolute; left: 0; z-index: 1; overflow: hidden; font-size: 12px; line-height: 16px; white-space: nowrap; text-overflow: ellipsis; cursor: pointer }
nav input { width: 11px; height: 11px; margin: 0 5px 0 0; vertical-align: -1px }
button { padding: 1px 10px; border: 1px solid var(--rule); border-radius: 6px; background: var(--card); color: inherit; font: inherit; cursor: pointer }
figure { margin: 10px 0 0 }
figcaption { display: flex; gap: 16px; align-items: start; justify-content: space-between; height: 22px }
.u-series th::after { content: none !important }
.u-legend { z-index: 101; margin: 0; background: var(--paper); font-size: 12px; text-align: right }
.u-legend th { font-weight: 400 }
.u-legend tr:first-child { display: none }
.u-inline tr { margin: 0 0 0 6px }
.u-legend .u-marker { width: 8px; height: 8px; border-radius: 2px }
.u-legend .u-value { font-weight: 600; font-variant-numeric: tabular-nums }
.u-select { background: #5b8def33 }
section { margin-top: 24px; overflow-x: auto }
section table { margin-top: 4px; border-collapse: collapse; font-variant-numeric: tabular-nums }
section :is(th, td) { padding: 4px 0 4px 24px; border-bottom: 1px solid var(--rule); text-align: right; white-space: nowrap }
section th { color: var(--faint); font-size: 12px; font-weight: 400 }
section :is(th, td):first-child { max-width: 360px; padding-left: 0; text-align: left; white-space: normal; overflow-wrap: anywhere }
`;
