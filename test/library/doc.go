// Package library tests pkg/ as other programs use it. These tests need the
// publisher or a module of their own, which pkg/ must not depend on.
package library
