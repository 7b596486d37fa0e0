// Reads a JSON list of manifest texts, and writes what Lighthouse's port of the
// ARD conformance validator says of each.
import {json} from 'node:stream/consumers';
import {ConformanceTester} from 'lighthouse/third-party/ard/ard.js';

const verdicts = (await json(process.stdin)).map(text => {
  const tester = new ConformanceTester();
  tester.validate_manifest(text, 'manifest');
  const messages = findings => findings.map(finding => finding.message);
  return {errors: messages(tester.errors), warnings: messages(tester.warnings)};
});
process.stdout.write(JSON.stringify(verdicts));
