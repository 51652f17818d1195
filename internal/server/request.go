package server

import (
	"context"
	"net/http"
	"time"

	"bundlectl.dev/internal/catalog/routes"
)

// request is an HTTP request with the one snapshot that it sees.
type request struct {
	*http.Request
	snap  *snapshot
	vars  routes.Vars
	start time.Time
	// writer lies here so that a request makes one allocation for both.
	writer responseWriter

	ctx    context.Context
	cancel context.CancelFunc
}

// Context ends when the request has waited long enough for the catalog. It is made
// on first use, since a request that is answered from the cache needs no timer.
func (r *request) Context() context.Context {
	if r.ctx == nil {
		r.ctx, r.cancel = context.WithDeadline(r.Request.Context(), r.start.Add(answerTimeout))
	}
	return r.ctx
}

func (r *request) finish() {
	if r.cancel != nil {
		r.cancel()
	}
}

// responseWriter records the status and size of a response. It gives a slow link
// all the time that a large one needs, and still drops a client that stops reading.
type responseWriter struct {
	http.ResponseWriter
	status, size int
}

func (w *responseWriter) WriteHeader(status int) {
	w.status = status
	w.ResponseWriter.WriteHeader(status)
}

func (w *responseWriter) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		if w.size > 0 && w.size%writeChunk == 0 {
			// A test's recorder has no deadline.
			_ = http.NewResponseController(w.ResponseWriter).SetWriteDeadline(time.Now().Add(writeTimeout))
		}
		var n int
		n, err = w.ResponseWriter.Write(p[written:min(len(p), written+writeChunk-w.size%writeChunk)])
		written += n
		w.size += n
	}
	return written, err
}

// Unwrap is for [http.ResponseController].
func (w *responseWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
