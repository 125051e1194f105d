package sock

// Opaque returns the loopnet.Option that sets Options.Opaque, which that package
// does not export. It is generic so that it need not name the type that an option acts on.
func Opaque[Option ~func(*Config), Config any]() Option {
	return func(c *Config) { any(c).(interface{ SetOpaque() }).SetOpaque() }
}
