<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="7" failures="2" disabled="1" errors="0" time="0" timestamp="2026-12-31T08:53:48.505" name="AllTests">
  <testsuite name="Pool" tests="4" failures="1" disabled="1" skipped="1" errors="0" time="0" timestamp="2026-12-31T08:53:48.505">
    <testcase name="Passes" file="a.cc" line="2" status="run" result="completed" time="0" timestamp="2026-12-31T08:53:48.505" classname="Pool" />
    <testcase name="Fails" file="a.cc" line="3" status="run" result="completed" time="0" timestamp="2026-12-31T08:53:48.505" classname="Pool">
      <failure message="a.cc:3&#x0A;Expected equality of these values:&#x0A;  1 + 1&#x0A;    Which is: 2&#x0A;  3" type=""><![CDATA[a.cc:3
Expected equality of these values:
  1 + 1
    Which is: 2
  3]]></failure>
      <failure message="a.cc:3&#x0A;Value of: false&#x0A;  Actual: false&#x0A;Expected: true" type=""><![CDATA[a.cc:3
Value of: false
  Actual: false
Expected: true]]></failure>
    </testcase>
    <testcase name="Skips" file="a.cc" line="4" status="run" result="skipped" time="0" timestamp="2026-12-31T08:53:48.505" classname="Pool">
      <skipped message="a.cc:4&#x0A;no GPU"><![CDATA[a.cc:4
no GPU]]></skipped>
    </testcase>
    <testcase name="DISABLED_Off" file="a.cc" line="5" status="notrun" result="suppressed" time="0" timestamp="1970-01-01T00:00:00.000" classname="Pool" />
  </testsuite>
  <testsuite name="Queue" tests="1" failures="0" disabled="0" skipped="0" errors="0" time="0" timestamp="2026-12-31T08:53:48.505">
    <testcase name="Fails" file="a.cc" line="6" status="run" result="completed" time="0" timestamp="2026-12-31T08:53:48.505" classname="Queue" />
  </testsuite>
  <testsuite name="Small/Sizes" tests="2" failures="1" disabled="0" skipped="0" errors="0" time="0" timestamp="2026-12-31T08:53:48.505">
    <testcase name="Even/0" value_param="1" file="a.cc" line="8" status="run" result="completed" time="0" timestamp="2026-12-31T08:53:48.505" classname="Small/Sizes">
      <failure message="a.cc:8&#x0A;Expected equality of these values:&#x0A;  GetParam() % 2&#x0A;    Which is: 1&#x0A;  0" type=""><![CDATA[a.cc:8
Expected equality of these values:
  GetParam() % 2
    Which is: 1
  0]]></failure>
    </testcase>
    <testcase name="Even/1" value_param="2" file="a.cc" line="8" status="run" result="completed" time="0" timestamp="2026-12-31T08:53:48.505" classname="Small/Sizes" />
  </testsuite>
</testsuites>
