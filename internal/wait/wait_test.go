package wait

import (
	"context"
	"errors"
	"math"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jonboulle/clockwork"
)

func TestFor(t *testing.T) {
	const timeout = time.Hour
	for _, tt := range []struct {
		name    string
		d, want time.Duration
		err     error
	}{
		{"waits its time", time.Minute, time.Minute, nil},
		{"does not wait for the past", -time.Minute, 0, nil},
		{"ends with its context", 2 * timeout, timeout, context.DeadlineExceeded},
	} {
		t.Run(tt.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), timeout)
				defer cancel()
				start := time.Now()
				err := For(ctx, clockwork.NewRealClock(), tt.d)
				if got := time.Since(start); got != tt.want || !errors.Is(err, tt.err) {
					t.Errorf("returned %v after %v, want %v after %v", err, got, tt.err, tt.want)
				}
			})
		})
	}
}

func TestBackoffDoublesUpToItsLimit(t *testing.T) {
	for failures, want := range map[int]time.Duration{0: 1, 1: 2, 3: 8, 4: 10, math.MaxInt: 10} {
		if got := Backoff(failures, time.Second, 10*time.Second); got != want*time.Second {
			t.Errorf("after %d failures: %v, want %v", failures, got, want*time.Second)
		}
	}
}

func TestNotifyWakesEveryoneWhoseConditionHolds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			s           Signal
			level, woke atomic.Int32
		)
		for _, needs := range []int32{1, 1, 2} {
			go func() {
				if s.Until(t.Context(), func() bool { return level.Load() >= needs }) == nil {
					woke.Add(1)
				}
			}()
		}
		for _, want := range []int32{0, 2, 3} {
			synctest.Wait()
			if got := woke.Load(); got != want {
				t.Errorf("at level %d, %d woke; want %d", level.Load(), got, want)
			}
			level.Add(1)
			s.Notify()
		}
	})
}

func TestUntilMissesNoChangeDuringItsLook(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s Signal
		looks := 0
		err := s.Until(t.Context(), func() bool {
			looks++
			s.Notify()
			return looks == 2
		})
		if err != nil {
			t.Error(err)
		}
	})
}

func TestUntilEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := new(Signal).Until(ctx, func() bool { return false }); !errors.Is(err, context.Canceled) {
		t.Errorf("error = %v, want the context's", err)
	}
}
