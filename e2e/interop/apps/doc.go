// Package apps tests discovery in front of real apps, and the registry with real
// clients. Its tests have the build tag outside, and need what ".ci/run apps" installs.
package apps
