<?xml version="1.0" encoding="utf-8"?>
<annotations><version>1.1</version>
<meta><source>indzoo report</source>
<dumped>2027-01-05T18:27:08.787Z</dumped>
<task><labels><label><name>good</name>
</label>
<label><name>pit</name>
</label>
<label><name>scratch</name>
</label>
</labels>
</task>
</meta>
<image id="2" name="/line3/parts/2.png" sha256="ef68c8c2ce8a5b17"><tag label="good"/>
</image>
<image id="3" name="/line3/parts/3.png" sha256="5960bc3da557ac07"><tag label="scratch"/>
<box label="scratch" xtl="109" ytl="82" xbr="165" ybr="100"/>
</image>
<image id="5" name="/line3/parts/5.png" sha256="93b5db1be65bb044"><tag label="pit"/>
<box label="pit" xtl="127" ytl="63" xbr="145" ybr="81"/>
</image>
</annotations>
