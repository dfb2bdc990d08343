const formatter = (options) => new Intl.NumberFormat("en", options).format;

export const whole = formatter({ maximumFractionDigits: 0 });
export const compact = formatter({ notation: "compact", maximumSignificantDigits: 3 });
export const percent = formatter({ style: "percent", maximumSignificantDigits: 3 });

export const decimal = (value) => (value && Math.abs(value) < 1e-3 ? value.toExponential(1) : compact(value));

export function duration(seconds) {
  if (seconds < 1) return `${compact(seconds * 1000)} ms`;
  if (seconds < 10) return `${seconds.toFixed(1)} s`;
  if (seconds < 120) return `${whole(seconds)} s`;
  return seconds < 7200 ? `${whole(seconds / 60)} min` : `${whole(seconds / 3600)} h`;
}
