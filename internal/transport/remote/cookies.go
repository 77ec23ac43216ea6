package remote

import (
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"sync"
)

// A jar keeps the cookies of one link, with which a load balancer holds a session on its replica.
// Each origin has its own, so that a redirect takes no cookie to another port or host.
type jar struct {
	mu       sync.Mutex
	byOrigin map[string]*cookiejar.Jar
}

func (j *jar) SetCookies(u *url.URL, cookies []*http.Cookie) { j.of(u).SetCookies(u, cookies) }

func (j *jar) Cookies(u *url.URL) []*http.Cookie { return j.of(u).Cookies(u) }

func (j *jar) of(u *url.URL) *cookiejar.Jar {
	j.mu.Lock()
	defer j.mu.Unlock()
	key := origin(u)
	if j.byOrigin == nil {
		j.byOrigin = map[string]*cookiejar.Jar{}
	}
	if j.byOrigin[key] == nil {
		j.byOrigin[key], _ = cookiejar.New(nil) // it never fails
	}
	return j.byOrigin[key]
}
