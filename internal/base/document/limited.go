package document

import (
	"fmt"
	"io"
	"os"
)

// ReadLimited reads a file of at most [MaxTypedSize] bytes, and no more than that of a longer one.
func ReadLimited(path, what string) ([]byte, error) {
	data, err := readStart(path, MaxTypedSize+1)
	if err == nil && len(data) > MaxTypedSize {
		return nil, tooLarge(path, what)
	}
	return data, err
}

// ReadText returns a file as [Text] does, and refuses one of more than limit bytes.
func ReadText(path string, limit int64) ([]byte, error) {
	data, err := readStart(path, limit+1)
	if err != nil {
		return nil, err
	}
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB", path, limit>>20)
	}
	return Text(path, data)
}

// readStart returns the first n bytes of a file, or all of a shorter one.
func readStart(path string, n int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, n))
}

func tooLarge(name, what string) error {
	return fmt.Errorf("%s: larger than %d MiB, the limit for a %s", name, MaxTypedSize>>20, what)
}
