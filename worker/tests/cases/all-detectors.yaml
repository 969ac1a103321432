# Each detector, in the ways that people write its values. All values are made up.
apiVersion: culvert.dev/v1alpha1
kind: MaskingRule
metadata:
  name: all-detectors
spec:
  rules:
    - {name: id, detect: [ChinaResidentId], action: {replace: "<id>"}}
    - {name: mobile, detect: [ChinaMobile], action: {replace: "<mobile>"}}
    - {name: card, detect: [PaymentCard], action: {replace: "<card>"}}
    - {name: iban, detect: [Iban], action: {replace: "<iban>"}}
    - {name: email, detect: [Email], action: {replace: "<email>"}}
    - {name: ssn, detect: [UsSsn], action: {replace: "<ssn>"}}
    - {name: ip, detect: [IpAddress], action: {replace: "<ip>"}}
    - {name: phone, detect: [Phone], action: {replace: "<phone>"}}
  tests:
    - name: cards of every length, and retired ranges
      input: '["500000000009","4222222222222","30569309025904","180000000000002","213100000000001","6200000000000005","3782 822463 10005"]'
      output: '["<card>","<card>","<card>","<card>","<card>","<card>","<card>"]'
    - name: a card in other digits, with other spaces, and in a URL
      input: '["卡５５５５　５５５５　５５５５　４４４４号","5555\u00a05555\u20115555 - 4444","5555\u200b555555554444","?q=%205555555555554444&"]'
      output: '["卡<card>号","<card>","<card>","?q=%20<card>&"]'
    - name: a card that a spreadsheet has made a number of
      input: '[5555555555554444.0]'
      output: '["<card>.0"]'
    - name: IDs of both generations
      input: '["证110105491231002号","110105 19491231 002X","１１０１０５１９４９１２３１００２Ｘ"]'
      output: '["证<id>号","<id>","<id>"]'
    - name: IDs with a wrong date or check character
      input: '["110105491331002","110105194912310021"]'
      output: '["110105491331002","110105194912310021"]'
    - name: IBANs
      input: '["DE89370400440532013000","to GB82 WEST 1234 5698 7654 32 today","账号gb82-west-1234-5698-7654-32请","ＤＥ８９３７０４００４４０５３２０１３０００","DE88370400440532013000"]'
      output: '["<iban>","to <iban> today","账号<iban>请","<iban>","DE88370400440532013000"]'
    - name: e-mail addresses
      input: '["<li.wei+x@mail.example.co.uk>.","请发li＠example．com谢谢","u=li%40example.com&x","josé@exämple.org","react@18.2.0 @li"]'
      output: '["<<email>>.","请发<email>谢谢","u=<email>&x","<email>","react@18.2.0 @li"]'
    - name: SSNs by their shape
      input: '["号123-45-6709。","１２３－４５－６７０９","123 45 6709","000-45-6709","123-45-6709-1","123456709"]'
      output: '["号<ssn>。","<ssn>","<ssn>","000-45-6709","123-45-6709-1","123456709"]'
    - name: SSNs by the words before them
      input: '{"a":"my social security number is 123456709","userSsn":123456709,"b":"SSN: 123 45 6709"}'
      output: '{"a":"my social security number is <ssn>","userSsn":"<ssn>","b":"SSN: <ssn>"}'
    - name: IP addresses
      input: '["from 203.0.113.7:443.","http://192.0.2.1/x","来自１９２．０．２．１的","[2001:db8::1]:80","src:2001:db8:0:0:0:0:0:1.","::ffff:192.0.2.1"]'
      output: '["from <ip>:443.","http://<ip>/x","来自<ip>的","[<ip>]:80","src:<ip>.","<ip>"]'
    - name: what only looks like an IP address
      input: '["v1.2.3.4","Chrome/120.0.0.0","1.3.6.1.4.1","256.1.1.1","12:30:45","00:1a:2b:3c:4d:5e","Face::add2","version 1.2.3.4"]'
      output: '["v1.2.3.4","Chrome/120.0.0.0","1.3.6.1.4.1","256.1.1.1","12:30:45","00:1a:2b:3c:4d:5e","Face::add2","version 1.2.3.4"]'
    - name: phones by their shape
      input: '["+44 20 7946 0958","(202) 555-0143 x12","1-202-555-0143, 202.555.0143","电话＋４４ ２０ ７９４６ ０９５８","020 7946 0958","+86 138 0013 8000"]'
      output: '["<phone>","<phone>","<phone>, <phone>","电话<phone>","<phone>","<phone>"]'
    - name: phones by the words before them
      input: '{"a":"call me at 555 0143","home_phone":2025550143,"b":"电话号码是62345678","order":2025550143}'
      output: '{"a":"call me at <phone>","home_phone":"<phone>","b":"电话号码是<phone>","order":2025550143}'
    - name: times, decimals and pieces of longer numbers
      input: '["2026-01-02T03:04:05.678+0800","call at 2026-01-02 03:04",0.5555555555554444,13800138000.25,"913800138000123456789012","+12345678.90"]'
      output: '["2026-01-02T03:04:05.678+0800","call at 2026-01-02 03:04",0.5555555555554444,13800138000.25,"913800138000123456789012","+12345678.90"]'
    - name: after a time, a number or a list's point
      input: '["12:30:45,5555-5555-5555-4444,ok","12:30,DE89370400440532013000","user 1001:123-45-6709","1.11010519491231002X","5555555555554444.12/29"]'
      output: '["12:30:45,<card>,ok","12:30,<iban>","user 1001:<ssn>","1.<id>","<card>.12/29"]'
    - name: after the escapes of a logger, a terminal or a URL
      input: '["a\\nDE89370400440532013000\\t202-555-0143","\u001b[32m2001:db8::1\u001b[1;31mli@example.com","i=DE89%203704%200044%200532%200130%2000&p=%2B12025550143"]'
      output: '["a\\n<iban>\\t<phone>","\u001b[32m<ip>\u001b[1;31m<email>","i=<iban>&p=<phone>"]'
    - name: a card in a form, with points, widely spaced, and on its second track
      input: '["c=5555+5555+5555+4444&","5555.5555.5555.4444, 5555  5555  5555  4444","5555555555554444D2912101123456"]'
      output: '["c=<card>&","<card>, <card>","<card>D2912101123456"]'
    - name: an address in a path, and a cue one field further up
      input: '{"a":"/api/Users/203.0.113.5","ssn":{"value":"123456709"}}'
      output: '{"a":"/api/Users/<ip>","ssn":{"value":"<ssn>"}}'
    - name: a Protobuf message that happens to be UTF-8
      format: Text
      input: "\n\x03Wei\x12\x02Li"
      invalid: true
    - name: a terminal's colours are text
      format: Text
      input: "\e[31m5555555555554444\e[0m\t"
      output: "\e[31m<card>\e[0m\t"
