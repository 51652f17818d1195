package server

import (
	"context"
	"io"
	"net/http"
	"sync"
	"time"
)

const (
	// smallBody is what any request may hold while its client reads.
	smallBody = 32 << 10
	// maxHeldBytes is what requests may hold of larger bodies, all together.
	maxHeldBytes = 32 << 20
)

// heldBodies bounds the memory that slow clients keep alive, since a body that is
// being written outlasts its eviction. All who send one body share its cost.
type heldBodies struct {
	mu      sync.Mutex
	senders map[*byte]int
	size    int
}

// acquire reports whether the caller may hold data until it calls release.
func (h *heldBodies) acquire(data []byte) bool {
	if len(data) <= smallBody {
		return true
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.senders[&data[0]] == 0 {
		if h.size > 0 && h.size+len(data) > maxHeldBytes {
			return false
		}
		h.size += len(data)
	}
	h.senders[&data[0]]++
	return true
}

func (h *heldBodies) release(data []byte) {
	if len(data) <= smallBody {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.senders[&data[0]]--
	if h.senders[&data[0]] == 0 {
		delete(h.senders, &data[0])
		h.size -= len(data)
	}
}

// cacheReader reads a body without holding it. Each read copies from the cache,
// and loads the body again if that has evicted it.
type cacheReader struct {
	ctx   context.Context
	cache *cache
	body  *body
}

func (c cacheReader) ReadAt(p []byte, offset int64) (int, error) {
	data, err := load(c.ctx, c.cache, c.body.key, c.body.load)
	if err != nil {
		return 0, err
	}
	n := copy(p, data[min(offset, int64(len(data))):])
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

// sendFromCache writes a body that could not be held. If it cannot be loaded
// again, the response ends short of its length, which every client notices.
func (s *Server) sendFromCache(w http.ResponseWriter, r *request, b *body, size int) {
	content := io.NewSectionReader(cacheReader{r.Request.Context(), s.cache, b}, 0, int64(size))
	http.ServeContent(w, oneRange(r.Request), "", time.Time{}, content)
}
