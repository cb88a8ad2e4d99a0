// Starts a Vite app's dev server, opens it in Chromium, and edits a source under it.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { readFileSync, writeFileSync } from 'node:fs'
import { chromium } from 'playwright-core'

const source = 'src/App.jsx'
const original = readFileSync(source, 'utf8')
const headed = (heading) => writeFileSync(source, original.replace(/<h1>.*<\/h1>/, `<h1>${heading} {import.meta.env.VITE_PAGE_SIZE}</h1>`))

headed('Before')
const server = spawn('npm', ['run', 'dev', '--', '--port', process.argv[2], '--strictPort'], { detached: true, stdio: ['ignore', 'pipe', 'inherit'] })
for (let said = ''; !said.includes('Local'); ) said += await once(server.stdout, 'data')
const browser = await chromium.launch({ executablePath: '/usr/bin/chromium' })
try {
  const page = await browser.newPage()
  await page.goto(`http://localhost:${process.argv[2]}/`)
  await page.getByText('Before 25').waitFor()
  console.log('ok the page has a value from .env')
  await page.getByRole('button').first().click()
  headed('After')
  await page.getByText('After 25').waitFor()
  console.log(/is 1/.test(await page.getByRole('button').first().innerText()) ? 'ok' : 'FAIL', 'an edit arrives, and the state is kept')
  console.log((await page.screenshot()).length > 1000 ? 'ok' : 'FAIL', 'a screenshot')
} finally {
  await browser.close()
  process.kill(-server.pid)
  writeFileSync(source, original)
}
