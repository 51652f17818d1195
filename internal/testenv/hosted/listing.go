package hosted

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

func isListing(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "/tags/list") }

// allTags returns nil, having answered, where the registry does not list the repository.
func allTags(w http.ResponseWriter, r *http.Request, next http.Handler) []string {
	whole := r.Clone(r.Context())
	whole.URL.RawQuery = ""
	answer := record(next, whole)
	if answer.Code != http.StatusOK {
		replay(w, answer)
		return nil
	}
	var list struct{ Tags []string }
	_ = json.Unmarshal(answer.Body.Bytes(), &list)
	return append([]string{}, list.Tags...)
}

func writeTags(w http.ResponseWriter, tags []string) {
	_ = json.NewEncoder(w).Encode(map[string][]string{"tags": tags})
}

// Cursor says what a registry does when asked to list after a tag that does not exist.
type Cursor int

const (
	// Seeks goes on where that tag would stand, as the specification says.
	Seeks Cursor = iota
	// SkipsOne also passes over the tag after that, as distribution 3.0 does.
	SkipsOne
	// Refuses answers 400.
	Refuses
	// Restarts lists from the first tag.
	Restarts
	// Ends lists nothing.
	Ends
)

// Pages lists at most size tags at a time, with a Link to the next page if link is set.
func Pages(size int, cursor Cursor, link bool) Habit {
	return when(isListing, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		tags := allTags(w, r, next)
		if tags == nil {
			return
		}
		last := r.URL.Query().Get("last")
		from, exists := slices.BinarySearch(tags, last)
		switch {
		case last == "":
		case exists, cursor == SkipsOne:
			from = min(from+1, len(tags))
		case cursor == Refuses:
			refuse(w, http.StatusBadRequest, "PAGINATION_INVALID")
			return
		case cursor == Restarts:
			from = 0
		case cursor == Ends:
			from = len(tags)
		}
		n := size
		if asked, err := strconv.Atoi(r.URL.Query().Get("n")); err == nil {
			n = min(asked, size)
		}
		to := min(from+n, len(tags))
		if link && to < len(tags) {
			w.Header().Set("Link", fmt.Sprintf(`<%s?n=%d&last=%s>; rel="next"`, r.URL.Path, n, tags[to-1]))
		}
		writeTags(w, tags[from:to])
	})
}

// CachedPages keeps each page for a time, by the tag after which it starts, as
// Quay does. No write clears it.
func CachedPages(ttl time.Duration) Habit {
	type cached struct {
		at     time.Time
		answer *httptest.ResponseRecorder
	}
	var mu sync.Mutex
	pages := map[string]cached{}
	return when(isListing, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		mu.Lock()
		defer mu.Unlock()
		key := fmt.Sprint(r.URL.Path, r.URL.Query()["last"], r.URL.Query().Get("n") == "1")
		page, ok := pages[key]
		if !ok || page.answer.Code != http.StatusOK || time.Since(page.at) > ttl {
			page = cached{time.Now(), record(next, r)}
			pages[key] = page
		}
		replay(w, page.answer)
	})
}

// LateTags lists each tag only once it is as old as lag says, and ignores paging.
func LateTags(lag func() time.Duration) Habit {
	var mu sync.Mutex
	due := map[string]time.Time{}
	listsOrTags := func(r *http.Request) bool { return isListing(r) || isManifest(http.MethodPut)(r) }
	return when(listsOrTags, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		mu.Lock()
		defer mu.Unlock()
		if !isListing(r) {
			if _, known := due[r.URL.Path]; !known {
				due[r.URL.Path] = time.Now().Add(lag())
			}
			next.ServeHTTP(w, r)
		} else if tags := allTags(w, r, next); tags != nil {
			prefix := strings.TrimSuffix(r.URL.Path, "tags/list") + "manifests/"
			writeTags(w, slices.DeleteFunc(tags, func(tag string) bool { return time.Now().Before(due[prefix+tag]) }))
		}
	})
}
