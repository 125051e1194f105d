package interop

import (
	"fmt"
	"testing"
	"time"

	redigo "github.com/gomodule/redigo/redis"
	"github.com/redis/go-redis/v9"

	"github.com/tickloop/tickloop/internal/testutil"
)

func TestGoRedis(t *testing.T) {
	ctx, c := t.Context(), redis.NewClient(&redis.Options{Addr: serve(t)})
	defer func() { testutil.Check(t, c.Close()) }()

	testutil.Equal(t, testutil.Must(c.SetNX(ctx, "lease", "me", time.Minute).Result()), true)
	testutil.Equal(t, testutil.Must(c.SetNX(ctx, "lease", "you", time.Minute).Result()), false)
	testutil.Equal(t, testutil.Must(c.PExpire(ctx, "lease", time.Hour).Result()), true)
	testutil.Equal(t, testutil.Must(c.PTTL(ctx, "lease").Result()) > time.Minute, true)
	testutil.ErrorIs(t, c.Get(ctx, "none").Err(), redis.Nil)
	testutil.ErrorIs(t, c.BLPop(ctx, time.Second, "none").Err(), redis.Nil)
	testutil.Equal(t, testutil.Must(c.InfoMap(ctx).Result())["Persistence"]["loading"], "0")

	results := testutil.Must(c.TxPipelined(ctx, func(tx redis.Pipeliner) error {
		tx.RPush(ctx, "jobs", "a", "b")
		tx.Get(ctx, "lease")
		return nil
	}))
	testutil.Equal(t, results[0].(*redis.IntCmd).Val(), 2)
	testutil.Equal(t, results[1].(*redis.StringCmd).Val(), "me")
	testutil.Equal(t, fmt.Sprint(testutil.Must(c.BLPop(ctx, 0, "jobs").Result())), "[jobs a]")
	testutil.Contains(t, c.Get(ctx, "jobs").Err(), "WRONGTYPE")
}

func TestRedigo(t *testing.T) {
	c := testutil.Must(redigo.Dial("tcp", serve(t)))
	defer func() { testutil.Check(t, c.Close()) }()

	testutil.Equal(t, testutil.Must(redigo.String(c.Do("SET", "lease", "me", "NX", "PX", 60_000))), "OK")
	testutil.ErrorIs(t, testutil.Second(redigo.String(c.Do("GET", "none"))), redigo.ErrNil)

	testutil.Check(t, c.Send("MULTI"))
	testutil.Check(t, c.Send("RPUSH", "jobs", "a", "b"))
	testutil.Check(t, c.Send("DBSIZE"))
	testutil.Equal(t, fmt.Sprint(testutil.Must(redigo.Ints(c.Do("EXEC")))), "[2 2]")
	testutil.Equal(t, fmt.Sprint(testutil.Must(redigo.Strings(c.Do("BLPOP", "jobs", 0)))), "[jobs a]")
}
