// Package api is version 1 of the shim's ttrpc API. Most programs want package
// client instead.
package api
