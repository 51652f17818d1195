package testenv

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"
)

// Prometheus is a running Prometheus server.
type Prometheus struct {
	*Process
	URL string
}

// StartPrometheus starts a Prometheus that scrapes /metrics of each HOST:PORT.
func StartPrometheus(t testing.TB, interval time.Duration, targets ...string) *Prometheus {
	t.Helper()
	tool, dir, addr := Tool(t, "prometheus"), t.TempDir(), FreeAddr(t)
	list, err := json.Marshal(targets)
	if err != nil {
		t.Fatal(err)
	}
	config := WriteFile(t, filepath.Join(dir, "prometheus.yml"), fmt.Sprintf(`
global: {scrape_interval: %[1]dms, scrape_timeout: %[1]dms}
scrape_configs: [{job_name: operators, static_configs: [{targets: %[2]s}]}]
`, interval.Milliseconds(), list))
	cmd := exec.Command(tool, "--config.file="+config, "--web.listen-address="+addr, "--storage.tsdb.path="+filepath.Join(dir, "data"))
	p := &Prometheus{URL: "http://" + addr}
	p.Process = Start(t, cmd, Answers(p.URL+"/-/ready", http.StatusOK))
	return p
}

// Value returns the first value of a query's answer, or 0 if it has none.
func (p *Prometheus) Value(t testing.TB, query string) float64 {
	t.Helper()
	status, body := Get(t, p.URL+"/api/v1/query?query="+url.QueryEscape(query))
	var answer struct {
		Data struct {
			Result []struct{ Value [2]json.Number }
		}
	}
	if err := json.Unmarshal([]byte(body), &answer); err != nil || status != http.StatusOK {
		t.Fatalf("%s: status %d, %v: %s", query, status, err, body)
	}
	if len(answer.Data.Result) == 0 {
		return 0
	}
	value, err := strconv.ParseFloat(answer.Data.Result[0].Value[1].String(), 64)
	if err != nil {
		t.Fatal(err)
	}
	return value
}
