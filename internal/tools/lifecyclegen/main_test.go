package main

import (
	"strings"
	"testing"
)

func TestHistoryNamesOnlyWhatExists(t *testing.T) {
	if err := checkHistory(timeline{}); err == nil || !strings.Contains(err.Error(), "which no release has") {
		t.Errorf("got %v", err)
	}
}
