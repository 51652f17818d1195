package testenv

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

// Browser is one tab of headless Chromium, driven over the DevTools protocol
// through a pipe. It can reach no host but 127.0.0.1.
type Browser struct {
	// Requests lists every address that pages have asked for.
	Requests []string
	// Complaints lists uncaught exceptions, dialogs, and what the content
	// security policy refused.
	Complaints []string

	t       testing.TB
	in, out *os.File
	replies *bufio.Reader
	session string
	calls   int
}

// StartBrowser starts Chromium, which runs until the test ends.
func StartBrowser(t testing.TB) *Browser {
	t.Helper()
	cmd := exec.Command(Tool(t, "chromium"), "--headless", "--remote-debugging-pipe", "--user-data-dir="+t.TempDir(),
		"--disable-gpu", "--disable-quic", "--no-first-run", "--hide-scrollbars",
		"--disable-background-networking", "--disable-component-update", "--disable-sync",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
	if os.Geteuid() == 0 {
		cmd.Args = append(cmd.Args, "--no-sandbox") // it will not start as root otherwise
	}
	theirIn, in, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	out, theirOut, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	cmd.ExtraFiles = []*os.File{theirIn, theirOut}
	process := Start(t, cmd, func() bool { return true })
	_, _ = theirIn.Close(), theirOut.Close()
	b := &Browser{t: t, in: in, out: out, replies: bufio.NewReader(out)}
	t.Cleanup(func() {
		// Closing the pipe has it end its helpers, which write to the profile, before itself.
		_ = in.Close()
		select {
		case <-process.done:
		case <-time.After(10 * time.Second):
		}
		_ = out.Close()
	})

	var tab struct{ TargetID, SessionID string }
	b.Call("Target.createTarget", `{"url": "about:blank"}`, &tab)
	b.Call("Target.attachToTarget", fmt.Sprintf(`{"targetId": %q, "flatten": true}`, tab.TargetID), &tab)
	b.session = tab.SessionID
	for _, domain := range []string{"Page", "Network", "Runtime", "Log"} {
		b.Call(domain+".enable", "{}", nil)
	}
	b.Call("Emulation.setFocusEmulationEnabled", `{"enabled": true}`, nil)
	return b
}

// Call sends one command with its parameters as JSON, and decodes the result.
func (b *Browser) Call(method, params string, result any) {
	b.t.Helper()
	if err := b.call(method, params, result); err != nil {
		b.t.Fatalf("%s %.200s: %v", method, params, err)
	}
}

func (b *Browser) call(method, params string, result any) error {
	b.calls++
	session := ""
	if b.session != "" {
		session = fmt.Sprintf(`, "sessionId": %q`, b.session)
	}
	if _, err := fmt.Fprintf(b.in, `{"id": %d, "method": %q, "params": %s%s}`+"\x00", b.calls, method, params, session); err != nil {
		return err
	}
	_ = b.out.SetReadDeadline(time.Now().Add(2 * time.Minute)) // only to end a hung test
	for {
		data, err := b.replies.ReadBytes(0)
		if err != nil {
			return err
		}
		var message struct {
			ID            int
			Method        string
			Result, Error json.RawMessage
			Params        struct {
				Request struct{ URL string }
				Entry   struct{ Source string }
			}
		}
		if err := json.Unmarshal(data[:len(data)-1], &message); err != nil {
			return err
		}
		switch {
		case message.Method == "Network.requestWillBeSent":
			b.Requests = append(b.Requests, message.Params.Request.URL)
		case message.Method == "Runtime.exceptionThrown", message.Method == "Page.javascriptDialogOpening", message.Params.Entry.Source == "security":
			b.Complaints = append(b.Complaints, string(data))
		case message.ID != b.calls:
		case message.Error != nil:
			return fmt.Errorf("%s", message.Error)
		case result == nil:
			return nil
		default:
			return json.Unmarshal(message.Result, result)
		}
	}
}

// Show sets the window's width and its colour scheme, "light" or "dark".
func (b *Browser) Show(width int, scheme string) {
	b.t.Helper()
	b.Call("Emulation.setDeviceMetricsOverride", fmt.Sprintf(`{"width": %d, "height": 800, "deviceScaleFactor": 1, "mobile": false}`, width), nil)
	b.Call("Emulation.setEmulatedMedia", fmt.Sprintf(`{"features": [{"name": "prefers-color-scheme", "value": %q}]}`, scheme), nil)
}

// Open loads a page.
func (b *Browser) Open(url string) {
	b.t.Helper()
	b.Eval("window.left = true")
	b.Call("Page.navigate", fmt.Sprintf(`{"url": %q}`, url), nil)
	b.WaitFor("!window.left")
}

// Eval returns the value of a JavaScript expression, as a string.
func (b *Browser) Eval(expression string) string {
	b.t.Helper()
	value, err := b.eval(expression)
	if err != nil {
		b.t.Fatalf("%s: %v", expression, err)
	}
	return value
}

func (b *Browser) eval(expression string) (string, error) {
	var reply struct {
		Result           struct{ Value string }
		ExceptionDetails json.RawMessage
	}
	quoted, _ := json.Marshal("(async () => String(await (" + expression + ")))()")
	err := b.call("Runtime.evaluate", fmt.Sprintf(`{"expression": %s, "awaitPromise": true}`, quoted), &reply)
	if err == nil && reply.ExceptionDetails != nil {
		err = fmt.Errorf("%s", reply.ExceptionDetails)
	}
	return reply.Result.Value, err
}

// WaitFor waits until a page has loaded on which an expression is true.
func (b *Browser) WaitFor(expression string) {
	b.t.Helper()
	Eventually(b.t, expression, func() bool {
		value, _ := b.eval(`document.readyState === "complete" && !!(` + expression + ")") // it fails between two pages
		return value == "true"
	})
}

// Press presses keys: "Tab", "Enter", or text to type.
func (b *Browser) Press(keys ...string) {
	b.t.Helper()
	for _, key := range keys {
		presses := strings.Split(key, "")
		if key == "Tab" || key == "Enter" {
			presses = []string{key}
		}
		for _, press := range presses {
			text, code := press, map[string]int{"Tab": 9, "Enter": 13}[press]
			if code != 0 {
				text = string(rune(code))
			}
			quoted, _ := json.Marshal(text)
			for _, kind := range []string{"keyDown", "keyUp"} {
				b.Call("Input.dispatchKeyEvent", fmt.Sprintf(`{"type": %q, "key": %q, "text": %s, "windowsVirtualKeyCode": %d}`, kind, press, quoted, code), nil)
			}
		}
	}
}

// Screenshot returns the page as a PNG, as far down as height.
func (b *Browser) Screenshot(height int) []byte {
	b.t.Helper()
	clip := b.Eval(fmt.Sprintf(`JSON.stringify({x: 0, y: 0, scale: 1, width: innerWidth, height: Math.min(document.body.scrollHeight, %d)})`, height))
	var shot struct{ Data []byte }
	b.Call("Page.captureScreenshot", `{"captureBeyondViewport": true, "clip": `+clip+"}", &shot)
	return shot.Data
}
