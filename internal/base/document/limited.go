package document

import (
	"fmt"
	"io"
	"os"
)

// ReadLimited reads a file of at most [MaxTypedSize] bytes, and no more than that of a longer one.
func ReadLimited(path, what string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(file, MaxTypedSize+1))
	if err == nil && len(data) > MaxTypedSize {
		return nil, fmt.Errorf("%s: larger than %d MiB, the limit for a %s", path, MaxTypedSize>>20, what)
	}
	return data, err
}
