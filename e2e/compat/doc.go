// Package compat tests that what worked with an earlier release still works:
// configurations, Go programs, commands and stored data.
//
// Each folder in testdata is named after the commit that produced it. Its files
// record what that commit did, so a failing test calls for a change to the code
// and not to the files. To record another release, give it a folder and a test of
// its own, and run that test in a checkout of the release:
//
//	go test ./e2e/compat -run <test> -record
//
// Stored data is recorded from today's checkout, with a binary of the release:
//
//	go test ./e2e/compat -run TestStoredDataOpensWhole -record -binary <absolute path>
package compat
