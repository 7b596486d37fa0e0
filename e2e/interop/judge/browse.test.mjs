// Uses the example registry's page as a person would, with scripts turned off.
// Arguments: the registry's URL, a site to submit, and Chromium's flags.
// With SCREENSHOTS set to a folder, it saves a picture of each step there.
import assert from 'node:assert/strict';
import puppeteer from 'puppeteer-core';

const [registry, site, flags] = process.argv.slice(2);
const browser = await puppeteer.launch({executablePath: process.env.CHROME_PATH, args: flags.split(' ')});
try {
  for (const [device, width, scheme] of [['desk', 1200, 'light'], ['phone', 360, 'dark']]) {
    const page = await browser.newPage(), faults = [];
    await page.setViewport({width, height: 760});
    await page.emulateMediaFeatures([{name: 'prefers-color-scheme', value: scheme}]);
    await page.setJavaScriptEnabled(false);
    page.on('request', r => r.url().startsWith(registry) || r.url().startsWith('data:') || faults.push(r.url()));
    page.on('console', m => m.text().includes('Content Security Policy') && faults.push(m.text()));

    const sees = async (step, selector, pattern) => {
      if (process.env.SCREENSHOTS) await page.screenshot({path: `${process.env.SCREENSHOTS}/${device}-${step}.png`, fullPage: true});
      assert.match(await page.$eval(selector, e => e.innerText), pattern, step);
      assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${step} is wider than the ${device}`);
    };
    const click = selector => Promise.all([page.waitForNavigation(), page.click(selector)]);
    const enter = async (selector, text) => {
      await page.click(selector, {count: 3});
      await page.keyboard.type(text);
      await Promise.all([page.waitForNavigation(), page.keyboard.press('Enter')]);
    };

    await page.goto(registry);
    await sees('home', 'header', /Harbour Town registry/);
    await enter('[name=q]', 'when does the last boat leave');
    await sees('results', '.results h3', /Ferry timetable/);
    await click('.results h3 a');
    await sees('entry', 'article', /Add to VS Code[^]*claude mcp add --transport http ferry-timetable http:\/\/ferry\.localhost:\d+\/mcp/);
    await click('.chips a');
    await click('.filters a[href*="openapi"]');
    await sees('filtered', '.results', /Tag: travel[^]*1 resource[^]*Ferry tickets/);
    assert.ok(await page.$$eval('.active a', all => all.length === 2 && all.every(a => {
      const box = a.getBoundingClientRect();
      return box.right <= innerWidth && box.bottom <= innerHeight;
    })), 'the active filters are in view');
    await page.keyboard.press('Tab');
    await page.keyboard.press('Enter');
    await page.keyboard.press('Tab');
    assert.ok(await page.$('#results :focus'), 'the skip link leads to the results');
    await enter('[name=q]', 'xqzzy');
    await sees('nothing', 'main', /Nothing passes these filters/);
    await click('.bar a[href="?submit"]');
    await enter('[name=site]', `${site}/uploads/mine.json`);
    await sees('refused', '[role=alert]', /must be an origin/);
    await enter('[name=site]', `${site}/about`);
    await sees('submitted', '[role=status]', /^1 listed/);
    await click('[role=status] a');
    await sees('own', '.results h3', /Tide tables/);
    for (const [step, request, pattern] of [['package', 'gale warnings', /docker run/], ['private', 'assign a berth', /needs credentials[^]*assign_berth/]]) {
      await page.goto(registry);
      await enter('[name=q]', request);
      await click('.results h3 a');
      await sees(step, 'article', pattern);
    }
    assert.deepEqual(faults, []);
  }
} finally {
  await browser.close();
}
