package registry

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"bundlectl.dev/internal/base/retry"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/pkg/bundle"
)

// Quay caches each page of tags for two minutes, by the tag after which it
// starts. So we start each page after a tag that we make up, which no cache has
// seen. Not every registry takes one: some refuse it, and some pass over the tag
// that follows. So each such page must show a tag that proves it whole, and where
// one does not, we list the plain way. remote.List can do neither that, nor go on
// after a full page that has no Link.
const (
	// startTag is the first tag of ChannelsRepo, and the proof of its first page.
	startTag = "000000000000.start"
	// beforeAll sorts before every tag of ours, also where punctuation is ignored.
	beforeAll = "0-0000000000000"

	pageSize = 1000
	// maxTagListBytes bounds a whole listing, however it is paged.
	maxTagListBytes = 64 << 20
	// plainFor is how long a registry that took no made-up tag is not offered one.
	plainFor = 10 * time.Minute
)

var (
	errNeedsRealTag = errors.New("the registry lists only after a tag that exists")
	// errNoOverlap may mean the same, or that a writer changed the tags where two pages meet.
	errNoOverlap = errors.New("a page of tags does not follow on from the one before")

	nextLink = regexp.MustCompile(`<([^>]+)>\s*;[^,]*rel="?next"?`)
)

// listing is a repository's tags, in the registry's order.
type listing struct {
	tags  []string
	pages int
	// fresh says that the pages were asked for after made-up tags.
	fresh bool
}

// page is one answer to a request for tags.
type page struct {
	tags []string
	// link is the address of the next page, if the registry gave one.
	link string
	// more says that there is or may be a next page.
	more bool
}

// pager reads the pages of one listing.
type pager struct {
	*Remote
	repo   string
	budget int64
	listing
	seen map[string]bool
}

func (r *Remote) newPager(repo string) *pager {
	return &pager{Remote: r, repo: repo, budget: maxTagListBytes, seen: map[string]bool{}}
}

// Tags lists a repository's tags from every page, sorted.
func (r *Remote) Tags(ctx context.Context, repo string) ([]string, error) {
	l, err := r.list(ctx, repo)
	slices.Sort(l.tags)
	return l.tags, err
}

func (r *Remote) list(ctx context.Context, repo string) (listing, error) {
	if r.takesMadeUpTags() {
		var l listing
		err := retry.Policy{If: retry.Is(errNoOverlap), Attempts: 3}.Do(ctx, func() (err error) {
			l, err = r.newPager(repo).readAllFresh(ctx)
			return err
		})
		if !errors.Is(err, errNeedsRealTag) && !errors.Is(err, errNoOverlap) {
			return l, err
		}
		r.plainUntil.Store(time.Now().Add(plainFor).UnixNano())
	}
	return r.newPager(repo).readAllPlain(ctx)
}

func (r *Remote) takesMadeUpTags() bool { return time.Now().UnixNano() > r.plainUntil.Load() }

// justAfter makes up a tag that sorts right after another, or before all.
func justAfter(tag string) string {
	unique := strings.ToLower(rand.Text()[:10])
	if tag == "" {
		return beforeAll + unique
	}
	return tag + "--0" + unique
}

func pageAfter(last string, size int) string {
	query := url.Values{"n": {strconv.Itoa(size)}}
	if last != "" {
		query.Set("last", last)
	}
	return "tags/list?" + query.Encode()
}

// readAllPlain follows the registry's links, and its last tag where it gives none.
func (p *pager) readAllPlain(ctx context.Context) (listing, error) {
	links := map[string]bool{}
	for target := pageAfter("", pageSize); ; {
		next, err := p.read(ctx, target, pageSize)
		if errors.Is(err, store.ErrNotFound) && p.pages > 0 {
			return listing{}, fmt.Errorf("a later page of tags: %v", err) // not an empty repository
		} else if err != nil {
			return listing{}, err
		}
		grew := p.add(next)
		switch {
		case links[next.link]:
			return listing{}, p.endless()
		case next.link != "":
			target, links[next.link] = next.link, true
		case next.more && grew:
			target = pageAfter(next.tags[len(next.tags)-1], pageSize)
		default:
			return p.listing, nil
		}
	}
}

// readAllFresh starts each page just before the last tag of the one before it.
func (p *pager) readAllFresh(ctx context.Context) (listing, error) {
	current, err := p.firstFresh(ctx)
	if err != nil {
		return listing{}, err
	}
	for p.add(current) && current.more {
		if len(current.tags) < 2 {
			return listing{}, errNeedsRealTag
		}
		end := current.tags[len(current.tags)-2:]
		current, err = p.readFresh(ctx, end[0])
		if err != nil {
			return listing{}, err
		}
		if !slices.Contains(current.tags, end[1]) {
			return listing{}, errNoOverlap
		}
	}
	if current.link != "" {
		return listing{}, errNeedsRealTag
	}
	if current.more { // the same full page again: it is all there is, or the registry started over
		next, err := p.read(ctx, pageAfter(current.tags[len(current.tags)-1], pageSize), pageSize)
		if err != nil || p.add(next) {
			return listing{}, cmp.Or(err, errNeedsRealTag)
		}
	}
	p.fresh = true
	return p.listing, nil
}

// firstFresh returns the first page. Until the registry has shown a startTag, the
// proof is the first tag of a plain listing.
func (p *pager) firstFresh(ctx context.Context) (page, error) {
	first, err := p.readFresh(ctx, "")
	if slices.Contains(first.tags, startTag) {
		p.skipsNothing.Store(true)
	}
	if err != nil || (len(first.tags) > 0 && p.skipsNothing.Load()) {
		return first, err
	}
	plain, err := p.read(ctx, pageAfter("", 1), 1)
	if err != nil || len(plain.tags) == 0 {
		if len(first.tags) > 0 && errors.Is(err, store.ErrNotFound) { // from before the repository was made
			return first, nil
		}
		return first, err
	}
	proof := plain.tags[0]
	if slices.Contains(first.tags, proof) {
		if len(plain.tags) > 1 && len(plain.tags) == len(first.tags) && !first.more { // it never pages
			p.skipsNothing.Store(true)
		}
		return first, nil
	}
	// That tag may be newer than our page, or deleted and still in a cache.
	first, err = p.readFresh(ctx, "")
	if err != nil || slices.Contains(first.tags, proof) {
		return first, err
	}
	_, err = p.StatManifest(ctx, p.repo, proof)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return first, nil
	case err != nil:
		return page{}, err
	}
	return page{}, errNeedsRealTag
}

// readFresh leaves it to the proof to tell a missing repository from a missing tag.
func (p *pager) readFresh(ctx context.Context, after string) (page, error) {
	next, err := p.read(ctx, pageAfter(justAfter(after), pageSize), pageSize)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return page{}, nil
	case errors.Is(err, store.ErrRefused), errors.Is(err, errInternal):
		return page{}, errNeedsRealTag
	}
	return next, err
}

func (p *pager) read(ctx context.Context, target string, size int) (page, error) {
	if p.budget <= 0 {
		return page{}, p.endless()
	}
	resp, data, err := p.Remote.read(ctx, request{repo: p.repo, target: target}, p.budget)
	if err != nil {
		return page{}, err
	}
	p.budget -= max(int64(len(data)), 4096)
	var body struct{ Tags []string }
	if err := json.Unmarshal(data, &body); err != nil {
		return page{}, fmt.Errorf("the tags of %s/%s: %w", p.registry, p.repo, err)
	}
	link, count := resp.next(), len(body.Tags)
	// A registry may also stop at a round number of its own.
	full := count == size || (count > 0 && count < size && count%50 == 0)
	return page{tags: body.Tags, link: link, more: link != "" || full}, nil
}

// add reports whether a page brought a new tag.
func (p *pager) add(next page) bool {
	before := len(p.tags)
	for _, tag := range next.tags {
		if !p.seen[tag] {
			p.seen[tag] = true
			p.tags = append(p.tags, tag)
		}
	}
	p.pages++
	return len(p.tags) > before
}

func (p *pager) endless() error {
	return fmt.Errorf("%w: the pages of tags of %s/%s never end", bundle.ErrIntegrity, p.registry, p.repo)
}

// next returns the address of the next page, if the response has one.
func (r response) next() string {
	link := nextLink.FindStringSubmatch(strings.Join(r.Header.Values("Link"), ","))
	if link == nil {
		return ""
	}
	if next, err := r.Request.URL.Parse(link[1]); err == nil {
		return next.String()
	}
	return link[1] // the request for it says what is wrong
}
