import js from "@eslint/js";

// The type checker knows the browser's names, and finds those that are undefined.
export default [js.configs.recommended, { rules: { "no-undef": "off" } }];
