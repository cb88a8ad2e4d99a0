package agent

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"realm/spec"
)

const (
	maxTokenBytes = 256 << 10
	refreshLimit  = 30 * time.Second
	// refreshRest keeps a command from spending the user's tokens in a loop.
	refreshRest = 10 * time.Second
	// staleLock is the age past which a lock was left by a process that died.
	staleLock = time.Minute
)

// refreshing performs the agent's refresh of its stand-in with the user's own
// token. The new tokens go to the user's file, and the agent gets stand-ins again.
// Any other request passes as it is, with nothing of the user's in it.
func (l *login) refreshing(path string) func(http.RoundTripper) http.RoundTripper {
	return func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			if r.URL.Path != path || r.Method != http.MethodPost || r.Body == nil {
				return next.RoundTrip(r)
			}
			body, err := io.ReadAll(io.LimitReader(r.Body, maxTokenBytes))
			if err != nil {
				return nil, err
			}
			asked, isJSON := readFields(body)
			if asked.Get("refresh_token") != standInFor(l.at(l.Refresh)) {
				r.Body = io.NopCloser(io.MultiReader(bytes.NewReader(body), r.Body))
				return next.RoundTrip(r)
			}
			if r.URL.Scheme != "https" || asked.Get("grant_type") != "refresh_token" {
				return nil, spec.Errorf(spec.EgressDenied, "the user's refresh token serves only to refresh, over HTTPS").WithHint("have the user do that outside the sandbox")
			}
			status, answer, err := l.refresh(r.Context(), func(ctx context.Context, token string) (*http.Response, error) {
				return next.RoundTrip(refreshRequest(r.Clone(ctx), asked, token, isJSON))
			})
			if err != nil {
				return nil, spec.Errorf(spec.EgressFailed, "the user's login was not refreshed: %w", err).WithHint("have the user run the agent once outside the sandbox")
			}
			text, err := json.Marshal(answer)
			return &http.Response{
				StatusCode: status, Request: r, Header: http.Header{"Content-Type": {"application/json"}},
				Body: io.NopCloser(bytes.NewReader(text)), ContentLength: int64(len(text)),
			}, err
		})
	}
}

// readFields takes JSON or a form.
func readFields(body []byte) (fields url.Values, isJSON bool) {
	var object map[string]any
	if json.Unmarshal(body, &object) != nil {
		fields, _ = url.ParseQuery(string(body))
		return fields, false
	}
	fields = url.Values{}
	for name, value := range object {
		if text, ok := value.(string); ok {
			fields.Set(name, text)
		}
	}
	return fields, true
}

// refreshRequest keeps only what names the client. With a scope, a command could
// narrow the user's own login; without one it stays as it is (RFC 6749, section 6).
func refreshRequest(r *http.Request, asked url.Values, token string, isJSON bool) *http.Request {
	object, form := map[string]string{"grant_type": "refresh_token", "refresh_token": token}, url.Values{}
	for _, name := range []string{"client_id", "client_secret"} {
		if asked.Has(name) {
			object[name] = asked.Get(name)
		}
	}
	for name, value := range object {
		form.Set(name, value)
	}
	body, kind := []byte(form.Encode()), "application/x-www-form-urlencoded"
	if isJSON {
		body, _ = json.Marshal(object)
		kind = "application/json"
	}
	r.URL.RawQuery, r.TransferEncoding, r.Trailer = "", nil, nil
	r.Header = http.Header{"Content-Type": {kind}, "Accept": {"application/json"}, "User-Agent": r.Header["User-Agent"]}
	r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	return r
}

// refresh returns what to tell the agent. A server may accept a refresh token
// only once, so from the moment that it is sent the answer must reach the user's
// file: the room is reserved first, and neither the agent's leaving nor the
// session's end cuts it short.
func (l *login) refresh(asking context.Context, send func(context.Context, string) (*http.Response, error)) (status int, _ document, _ error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.answered) < refreshRest {
		return http.StatusOK, l.answer, nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(asking), refreshLimit)
	defer cancel()
	path, err := l.user.resolve(l.user.path(l.File))
	if err != nil {
		return 0, nil, err
	}
	unlock, err := l.lock(ctx, filepath.Dir(path))
	if err != nil {
		return 0, nil, err
	}
	defer unlock()
	doc, err := l.user.readDocument(l.File)
	if err != nil {
		return 0, nil, err
	}
	next, err := reserve(path)
	if err != nil {
		return 0, nil, errors.New("its file cannot be written")
	}
	defer next.close()
	release, err := l.hold()
	if err != nil {
		return 0, nil, err
	}
	defer release()
	status, got, err := exchange(send(ctx, partOf(l.Refresh).text(doc)))
	if err != nil || status != http.StatusOK {
		return status, refusal(got), err
	}
	// Other parts of the file may have changed meanwhile.
	if now, err := l.user.readDocument(l.File); err == nil {
		doc = now
	}
	answer := l.take(doc, got)
	if err := next.write(doc); err != nil {
		return 0, nil, errors.New("its file cannot be written")
	}
	l.answer, l.answered = answer, time.Now()
	return http.StatusOK, answer, nil
}

// exchange reads the server's answer. Its errors quote none of it.
func exchange(response *http.Response, err error) (int, document, error) {
	if err != nil {
		return 0, nil, errors.New("the server did not answer")
	}
	defer response.Body.Close()
	var got document
	_ = json.NewDecoder(io.LimitReader(response.Body, maxTokenBytes)).Decode(&got)
	if response.StatusCode/100 != 2 {
		return max(response.StatusCode, http.StatusBadRequest), got, nil
	} else if (part{"access_token"}).text(got) == "" {
		return 0, nil, errors.New("the server's answer has no token")
	}
	return http.StatusOK, got, nil
}

// refusal passes on the error's code alone, since its text may quote the token.
func refusal(got document) document {
	code := cmp.Or(part{"error"}.text(got), part{"error", "code"}.text(got))
	if code == "" || len(code) > 40 || strings.Trim(code, "abcdefghijklmnopqrstuvwxyz_") != "" {
		code = "refresh_failed"
	}
	return document{"error": code}
}

// take puts the server's answer in the user's document, and returns the agent's.
func (l *login) take(doc, got document) document {
	answer := document{"access_token": standInFor(l.at(l.Access)), "refresh_token": standInFor(l.at(l.Refresh))}
	for _, name := range []string{"token_type", "expires_in", "scope"} {
		if got[name] != nil {
			answer[name] = got[name]
		}
	}
	for name, at := range map[string]string{"access_token": l.Access, "refresh_token": l.Refresh, "id_token": l.IDToken} {
		if token := (part{name}).text(got); token != "" && at != "" {
			partOf(at).set(doc, token)
		}
	}
	if id := (part{"id_token"}).text(got); id != "" {
		answer["id_token"] = unsigned(id)
	}
	if seconds, ok := got["expires_in"].(float64); ok && l.ExpiresAt != "" {
		partOf(l.ExpiresAt).set(doc, time.Now().UnixMilli()+int64(seconds*1000))
	}
	if l.RefreshedAt != "" {
		partOf(l.RefreshedAt).set(doc, time.Now().UTC().Format(time.RFC3339))
	}
	return answer
}

// lock keeps out other sessions, and the agent outside if it has a lock of its own.
func (l *login) lock(ctx context.Context, dir string) (unlock func(), err error) {
	folder, err := os.Open(dir)
	if err != nil {
		return nil, errors.New("its folder cannot be opened")
	}
	for own := l.user.path(l.Lock); ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
		if errors.Is(unix.Flock(int(folder.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK) {
			continue
		} else if l.Lock == "" {
			return func() { folder.Close() }, nil
		}
		if info, err := os.Lstat(own); err == nil && time.Since(info.ModTime()) > staleLock {
			_ = os.Remove(own)
		}
		if err := os.Mkdir(own, 0o700); !errors.Is(err, fs.ErrExist) {
			return func() { _ = os.Remove(own); folder.Close() }, nil
		}
	}
	folder.Close()
	return nil, errors.New("another program is refreshing it")
}
