package realtime

// monotonicClockID is CLOCK_MONOTONIC of <sys/time.h>, which package unix lacks on NetBSD.
const monotonicClockID = 3
